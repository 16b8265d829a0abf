apiVersion: gpuwarden.dev/v1
kind: Scenario
metadata: {name: every-field}
spec:
  duration: 1d
  step: 10m
  gracePeriod: 1m
  seed: 7
  nodes:
    - count: 2
      gpus: 4
      resource: amd.com/gpu
      cpu: 32
      memory: 256Gi
      labels: {hardware: gpu, model: mi300}
      taints: [{key: hardware, value: gpu, effect: NoSchedule}]
  jobs:
    - name: tune
      runtime: [1h, 2h]
      gpus: [1, 2]
      resource: amd.com/gpu
      cpu: 4
      memory: 16Gi
      namespace: lab
      queue: default
      priorityClass: build-preemptible
      ownerKind: batch/CronJob
      labels: {team: lab}
      nodeSelector: {model: mi300}
      image: example.com/tune:1
      start: 1h
      until: 20h
      count: 2
      every: 1h
      checkpoints: false
    - {name: sweep, runtime: 30m, resource: amd.com/gpu, backlog: 4}
