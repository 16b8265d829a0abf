apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: each-resource-is-bounded-by-itself
spec:
  steps:
    - pod: {namespace: analytics, priorityClass: build, gpus: 2, cpu: 12, memory: 32Gi}
    - pod: {namespace: analytics, priorityClass: build, cpu: 5}
      expect: {denied: [quota], message: CPUs}
    - pod: {namespace: analytics, priorityClass: build, memory: 33Gi}
      expect: {denied: [quota], message: memory}
    - pod: {namespace: analytics, priorityClass: build, gpus: 3}
      expect: {denied: [quota], message: GPUs}
    - pod: {namespace: analytics, priorityClass: build, gpus: 2, cpu: 4, memory: 32Gi}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: a-cpu-only-pod-waits-its-turn-too
spec:
  steps:
    - pod: {namespace: analytics, cpu: 1}
      expect:
        queue: analytics
        patch: {spec: {schedulingGates: [{name: gpuwarden.dev/queue}]}}
