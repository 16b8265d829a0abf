# Defaults and maximums, as in a LimitRange. There a GPU `max` is also a default, so every
# CPU-only container is given that many GPUs. Here a maximum only denies.
apiVersion: gpuwarden.dev/v1
kind: Policy
metadata:
  name: container-sizes
spec:
  rules:
    - name: defaults
      match: {namespaces: ["team-*"]}
      defaults:
        requests: {cpu: 500m, memory: 1Gi}
        limits: {cpu: 1, memory: 2Gi}
    - name: maximums
      match: {namespaces: ["team-*"]}
      maximum:
        perContainer: {cpu: 4, memory: 16Gi, gpu: 2}
