# Three teams with a constant backlog of jobs from one GPU to a whole node.
apiVersion: gpuwarden.dev/v1
kind: Scenario
metadata: {name: mixed-sizes}
spec:
  duration: 4d
  step: 15m
  nodes:
    - {count: 4, gpus: 8}
  jobs:
    - {name: vision, queue: vision, gpus: [1, 2, 4, 8], runtime: [1h, 2h, 5h], backlog: 10}
    - {name: speech, queue: speech, gpus: [1, 1, 2, 4], runtime: [40m, 2h, 3h], backlog: 10}
    - {name: language, queue: language, gpus: [2, 4, 8], runtime: [90m, 3h, 6h], backlog: 10}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: vision}
spec: {}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: speech}
spec: {}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: language}
spec: {}
