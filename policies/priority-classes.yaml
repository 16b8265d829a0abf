# A value of 100 or more is non-preemptible: such a pod must fit its queue's quota.
# A lower one may borrow idle GPUs, and may be evicted to give them back.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: train
value: 50
description: Training and batch work. Preemptible.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: build-preemptible
value: 75
description: Interactive work that may borrow. Preemptible.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: build
value: 100
description: Notebooks and other interactive work. Non-preemptible.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: inference
value: 125
description: Serving. Non-preemptible.
