# A queue that bounds CPUs and memory as well as GPUs. Pods do not request storage, so a
# ResourceQuota bounds that. Keep compute out of the ResourceQuota: it counts gated pods too.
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
