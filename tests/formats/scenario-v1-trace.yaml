apiVersion: gpuwarden.dev/v1
kind: Scenario
metadata: {name: trace-and-gangs}
spec:
  trace: trace-v1.csv
  startTime: "2027-03-01T00:00:00Z"
  duration: 1d
  checkpointEvery: 30m
  nodes:
    - {count: 4, gpus: 8, labels: {model: h100}}
  jobs:
    - {name: pretrain, runtime: 2h, gpus: 8, pods: 2, user: ada, model: h100}
---
apiVersion: gpuwarden.dev/v1
kind: Settings
metadata: {name: default}
spec:
  gpuModels: [{name: h100, nodeSelector: {matchLabels: {model: h100}}}]
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: default}
spec: {resources: {gpu: {quota: 32}}}
