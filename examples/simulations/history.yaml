# Replays two days of the invented history in history.csv. Vision's gang borrows, and is evicted
# whole when speech asks for its quota.
apiVersion: gpuwarden.dev/v1
kind: Scenario
metadata: {name: history}
spec:
  trace: history.csv
  startTime: "2027-03-01"
  duration: 2d
  checkpointEvery: 1h
  nodes:
    - {count: 4, gpus: 8}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: vision}
spec:
  resources:
    gpu: {quota: 16}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: speech}
spec:
  resources:
    gpu: {quota: 16}
