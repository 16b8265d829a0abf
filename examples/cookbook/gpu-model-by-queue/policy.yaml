# Production paid for 4 H100s and 2 L4s. Experiments paid for L4s, and may never use an H100.
# NVIDIA's GPU Feature Discovery sets the label; see yours with
# `kubectl get nodes -L nvidia.com/gpu.product`.
apiVersion: gpuwarden.dev/v1
kind: Settings
metadata:
  name: default
spec:
  gpuModels:  # A pod that names none tries the small cards first.
    - name: l4
      nodeSelector: {matchLabels: {nvidia.com/gpu.product: NVIDIA-L4}}
    - name: h100
      nodeSelector: {matchLabels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: production
spec:
  namespaces: [production]
  resources:
    gpu:
      models:
        l4: {quota: 2}
        h100: {quota: 4}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: experiments
spec:
  namespaces: [experiments]
  resources:
    gpu:
      models:
        l4: {quota: 4}
        h100: {limit: 0}
