apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: each-queue-gets-its-model
spec:
  steps:
    - pod: {namespace: production, gpus: 1}
      expect:
        patch:
          spec:
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{operator: In, values: [NVIDIA-H100-80GB-HBM3]}]
    - pod: {namespace: experiments, gpus: 1}
      expect:
        patch:
          spec:
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{operator: NotIn, values: [NVIDIA-H100-80GB-HBM3]}]
                preferredDuringSchedulingIgnoredDuringExecution:
                  - {weight: 80, preference: {matchExpressions: [{values: [NVIDIA-L4]}]}}
