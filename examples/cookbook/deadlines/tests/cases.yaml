apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: notebooks-and-training-get-a-deadline
spec:
  steps:
    - pod: {namespace: lab, gpus: 1, priorityClass: build}
      expect: {patch: {spec: {activeDeadlineSeconds: 43200}}}
    - pod: {namespace: lab, gpus: 1, priorityClass: train}
      expect: {patch: {spec: {activeDeadlineSeconds: 259200}}}
    - pod: {namespace: lab, gpus: 1, priorityClass: inference}
      expect: {patch: {spec: {activeDeadlineSeconds: null}}}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: a-pod-may-choose-up-to-a-week
spec:
  steps:
    - pod: {namespace: lab, gpus: 1, priorityClass: train, spec: {activeDeadlineSeconds: 600}}
      expect: {patch: {spec: {activeDeadlineSeconds: 600}}}
    - pod: {namespace: lab, gpus: 1, priorityClass: train, spec: {activeDeadlineSeconds: 999999}}
      expect: {denied: [deadlines/at-most-a-week], message: is 999999}
