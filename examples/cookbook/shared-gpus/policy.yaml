# Count a slice of a GPU as a fraction of one. The list replaces the built-in one, so it
# names every resource that is a GPU. Weights have a precision of 0.001.
apiVersion: gpuwarden.dev/v1
kind: Settings
metadata:
  name: default
spec:
  accelerators:
    - {resource: nvidia.com/gpu, gpus: 1}
    - {resource: nvidia.com/gpu.shared, gpus: 0.25} # time-slicing, 4 replicas, renameByDefault
    - {resource: "nvidia.com/mig-1g.*", gpus: 0.125} # by its share of the card's memory
    - {resource: "nvidia.com/mig-2g.*", gpus: 0.25}
    - {resource: "nvidia.com/mig-3g.*", gpus: 0.5}
    - {resource: "nvidia.com/mig-4g.*", gpus: 0.5}
    - {resource: "nvidia.com/mig-7g.*", gpus: 1}
    - {deviceClass: gpu.nvidia.com, gpus: 1}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: course
spec:
  namespaces: [course]
  resources:
    gpu: {quota: 1}
