# A queue that bounds CPUs and memory as well as GPUs. Storage is not a pod's to ask for, so a
# native ResourceQuota bounds that. Keep compute out of it: it would count pods that only wait.
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: analytics
spec:
  namespaces: [analytics]
  resources:
    gpu: {quota: 4, limit: 4}
    cpu: {quota: 16, limit: 16}
    memory: {quota: 64Gi, limit: 64Gi}
---
apiVersion: v1
kind: Namespace
metadata:
  name: analytics
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: storage
  namespace: analytics
spec:
  hard:
    requests.storage: 500Gi
