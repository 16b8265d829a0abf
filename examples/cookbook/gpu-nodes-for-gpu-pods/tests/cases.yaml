apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: a-cpu-only-pod-may-not-tolerate-gpu-nodes
spec:
  steps:
    - pod: {spec: {tolerations: [{key: nvidia.com/gpu, operator: Exists}]}}
      expect: {denied: [gpu-nodes-for-gpu-pods/no-toleration]}
    - pod: {spec: {tolerations: [{operator: Exists}]}}
      expect: {denied: [gpu-nodes-for-gpu-pods/no-toleration]}
    - pod: {spec: {tolerations: [{key: spot, operator: Exists}]}}
    - pod: {cpu: 1}
    - pod: {owner: apps/DaemonSet, spec: {tolerations: [{operator: Exists}]}}
