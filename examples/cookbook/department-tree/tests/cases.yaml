apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: a-namespace-uses-its-own-queue-and-no-other
spec:
  steps:
    - pod: {namespace: vision-dev, gpus: 1}
      expect: {queue: vision}
    - pod: {namespace: speech, gpus: 1, queue: vision}
      expect: {denied: [queue]}
    - pod: {namespace: speech, gpus: 1, queue: research}
      expect: {denied: [queue], message: only its children take pods}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: quota-binds-inference-and-limits-bind-everyone
spec:
  steps:
    - pod: {name: transcribe, namespace: speech, gpus: 6, priorityClass: inference}
    - pod: {namespace: speech, gpus: 1, priorityClass: inference}
      expect: {denied: [quota]}
    - pod: {namespace: speech, gpus: 4, priorityClass: train}
      expect: {warning: will borrow}
    - pod: {namespace: vision-dev, gpus: 25, priorityClass: train}
      expect: {denied: [limit], message: '"research"'}
    - finish: transcribe
    - pod: {namespace: speech, gpus: 1, priorityClass: inference}
