apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: a-budget-runs-out-and-starts-again
spec:
  steps:
    # 20 GPUs above the quota spend 480 GPU-hours a day.
    - time: "2099-01-01"
      pod: {name: assembly, namespace: genomics, gpus: 22, priorityClass: train}
      expect: {warning: will borrow}
    - time: "2099-01-11"
      pod: {name: small, namespace: genomics, gpus: 1, priorityClass: train}
      expect: {warning: has used 80% of its monthly budget}
    - time: "2099-01-15"
      pod: {name: late, namespace: genomics, gpus: 1, priorityClass: train}
      expect: {warning: borrows no more GPUs until 2099-02-01}
    - time: "2099-02-01"
      pod: {namespace: genomics, gpus: 1, priorityClass: train}
      expect: {warning: will borrow}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: a-grant-lends-gpus-for-a-week
spec:
  steps:
    - time: "2099-03-19"
      pod: {namespace: genomics, gpus: 8, priorityClass: build}
      expect: {denied: [quota]}
    - time: "2099-03-20"
      pod: {name: figures, namespace: genomics, gpus: 8, priorityClass: build}
    - finish: figures
    - time: "2099-03-27"
      pod: {namespace: genomics, gpus: 8, priorityClass: build}
      expect: {denied: [quota]}
