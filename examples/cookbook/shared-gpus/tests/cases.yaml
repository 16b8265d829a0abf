apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: slices-add-up-to-the-quota
spec:
  steps:
    - pod:
        <<: &student {namespace: course, priorityClass: build}
        container: {resources: {limits: {nvidia.com/mig-3g.40gb: 1}}}
      expect: {gpus: 0.5}
    - pod: {<<: *student, container: {resources: {limits: {nvidia.com/gpu.shared: 1}}}}
      expect: {gpus: 0.25}
    - pod: {<<: *student, container: {resources: {limits: {nvidia.com/mig-1g.10gb: 2}}}}
      expect: {gpus: 0.25}
    - pod: {<<: *student, container: {resources: {limits: {nvidia.com/mig-1g.10gb: 1}}}}
      expect: {denied: [quota]}
