# One team has the cluster to itself for a day, and then another arrives. Compare how soon the
# second catches up in GPU time:
#
#   gpuwarden simulate latecomer.yaml -k 0 -k 1 -k 5 --chart chart.html
apiVersion: gpuwarden.dev/v1
kind: Scenario
metadata: {name: latecomer}
spec:
  duration: 4d
  step: 15m
  nodes:
    - {count: 2, gpus: 8}
  jobs:
    - {name: early, queue: early, runtime: [2h, 3h, 4h], backlog: 16}
    - {name: late, queue: late, runtime: [2h, 3h, 4h], backlog: 16, start: 1d}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: early}
spec: {}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: late}
spec: {}
