# Endless small jobs from two teams, of which one has three times the weight.
apiVersion: gpuwarden.dev/v1
kind: Scenario
metadata: {name: weights}
spec:
  duration: 3d
  step: 15m
  nodes:
    - {count: 2, gpus: 8}
  jobs:
    - {name: research, queue: research, runtime: [1h, 2h, 3h], backlog: 16}
    - {name: teaching, queue: teaching, runtime: [1h, 2h, 3h], backlog: 16}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: research}
spec: {resources: {gpu: {overQuotaWeight: 3}}}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: teaching}
spec: {resources: {gpu: {overQuotaWeight: 1}}}
