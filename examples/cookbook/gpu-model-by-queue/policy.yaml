# Production runs on H100s only. Experiments stay off them, and try the small cards first.
# NVIDIA's GPU Feature Discovery sets the label; see yours with
# `kubectl get nodes -L nvidia.com/gpu.product`.
apiVersion: gpuwarden.dev/v1
kind: Policy
metadata:
  name: gpu-model
spec:
  rules:
    - name: production
      match: {gpu: true, queues: [production]}
      placement:
        nodeAffinity:
          required:
            - {key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-H100-80GB-HBM3]}
    - name: experiments
      match: {gpu: true, queues: [experiments]}
      placement:
        nodeAffinity:
          required:
            - {key: nvidia.com/gpu.product, operator: NotIn, values: [NVIDIA-H100-80GB-HBM3]}
          preferred:
            - {key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-L4], weight: 80}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: production
spec:
  namespaces: [production]
  resources:
    gpu: {quota: 8}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: experiments
spec:
  namespaces: [experiments]
  resources:
    gpu: {quota: 4}
