apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: a-service-gets-the-first-model-with-quota-left
spec:
  steps:
    - pod: {namespace: production, gpus: 2, priorityClass: inference}
      expect:
        gpuModel: l4
        patch: {spec: {nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}}}
    - pod: {namespace: production, gpus: 2, priorityClass: inference}
      expect: {gpuModel: h100}
    - pod: {namespace: production, gpus: 1, priorityClass: inference, gpuModel: l4}
      expect: {denied: [quota], message: 2 guaranteed h100 GPUs left}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: experiments-stay-off-the-h100s
spec:
  steps:
    - pod: {namespace: experiments, gpus: 1, gpuModel: h100}
      expect: {denied: [limit]}
    - pod: {namespace: experiments, gpus: 1, gpuModel: l4}
