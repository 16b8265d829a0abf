# Two equal teams, and every job needs the whole cluster. Past usage makes them take turns.
apiVersion: gpuwarden.dev/v1
kind: Scenario
metadata: {name: taking-turns}
spec:
  duration: 7d
  step: 15m
  nodes:
    - {gpus: 16}
  jobs:
    - {name: vision, queue: vision, gpus: 16, runtime: 4h, backlog: 2}
    - {name: speech, queue: speech, gpus: 16, runtime: 4h, backlog: 2}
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
