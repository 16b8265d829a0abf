# gpuwarden gives the GPU nodes' tolerations to GPU pods only. This denies other pods that have
# those tolerations, since they would take the CPUs and memory that the GPUs need.
apiVersion: gpuwarden.dev/v1
kind: Policy
metadata:
  name: gpu-nodes-for-gpu-pods
spec:
  rules:
    - name: no-toleration
      match: {gpu: false}
      exclude: {ownerKinds: [apps/DaemonSet]}
      require:
        # A toleration with no key tolerates every taint.
        expression: |
          object.spec.?tolerations.orValue([]).all(t,
            !(t.?key.orValue('') in ['', 'hardware', 'nvidia.com/gpu']))
        message: it asks for no GPU, so it may not tolerate the GPU nodes' taints.
