# Three classes in place of the shipped four. Only `high` is non-preemptible, so only it must fit
# the quota. These defaults run before the shipped ones, and so win.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: high
value: 1000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: medium
value: 500
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: low
value: 100
---
apiVersion: gpuwarden.dev/v1
kind: Settings
metadata:
  name: default
spec:
  nonPreemptibleFrom: 1000
---
apiVersion: gpuwarden.dev/v1
kind: Policy
metadata:
  name: own-classes
spec:
  rules:
    - name: services
      match: {metered: true, ownerKinds: [apps/Deployment]}
      priority: {default: high}
    - name: everything-else
      match: {metered: true}
      priority: {default: low, allowed: [high, medium, low]}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: product
spec:
  namespaces: [product]
  resources:
    gpu: {quota: 2}
