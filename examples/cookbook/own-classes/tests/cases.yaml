apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: only-our-classes-are-used
spec:
  steps:
    - pod: {namespace: product, gpus: 1, owner: apps/Deployment}
      expect: {priorityClass: high}
    - pod: {namespace: product, gpus: 1}
      expect: {priorityClass: low}
    - pod: {namespace: product, gpus: 1, priorityClass: inference}
      expect: {denied: [own-classes/everything-else]}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: only-high-must-fit-the-quota
spec:
  steps:
    - pod: {namespace: product, gpus: 3, priorityClass: high}
      expect: {denied: [quota]}
    - pod: {namespace: product, gpus: 3, priorityClass: medium}
      expect: {warning: will borrow}
