apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: a-bare-container-gets-cpu-and-memory-but-no-gpu
spec:
  steps:
    - pod: {namespace: team-a}
      expect:
        gpus: 0
        patch:
          spec:
            containers:
              - resources:
                  requests: {cpu: 500m, memory: 1Gi}
                  limits: {cpu: 1, memory: 2Gi, nvidia.com/gpu: null}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: a-default-limit-is-never-below-the-request
spec:
  steps:
    - pod: {namespace: team-a, cpu: 3}
      expect:
        patch: {spec: {containers: [{resources: {limits: {cpu: 3}}}]}}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: a-large-container-is-refused
spec:
  steps:
    - pod: {namespace: team-a, cpu: 4, memory: 16Gi}
    - pod: {namespace: team-a, cpu: 5}
      expect: {denied: [container-sizes/maximums]}
    - pod: {namespace: team-a, memory: 17Gi}
      expect: {denied: [container-sizes/maximums], message: 16Gi}
