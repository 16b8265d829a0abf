# Steps share one cluster, so each pod meets the quota that the earlier ones left.
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: inference-must-fit-the-quota-and-training-may-borrow
spec:
  steps:
    - pod: {name: chat, gpus: 2, priorityClass: inference}
    - pod: {name: search, gpus: 2, priorityClass: inference}
    - pod: {name: translate, gpus: 1, priorityClass: inference}
      expect: {denied: [quota]}
    - pod: {name: tune, gpus: 2}
      expect: {priorityClass: train, warning: will borrow}
    - finish: chat
    - pod: {name: translate, gpus: 1, priorityClass: inference}
