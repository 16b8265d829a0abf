apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: inference-must-be-guaranteed
spec:
  steps:
    - pod:
        priorityClass: inference
        cpu: 1000m
        container: &limited {resources: {limits: {cpu: 1, memory: 8Gi}}}
    - pod: {priorityClass: inference, cpu: 500m, container: *limited}
      expect: {denied: [guaranteed-qos/inference], message: "as inference, each container"}
    - pod: {priorityClass: inference}
      expect: {denied: [guaranteed-qos/inference]}
    - pod: {priorityClass: inference, container: *limited, spec: {initContainers: [{name: fetch}]}}
      expect: {denied: [guaranteed-qos/inference]}
    - pod: {priorityClass: train}
