# A department of 16 GPUs with two teams. Each team is guaranteed its quota and may borrow what
# the other leaves idle, vision twice as much as speech. Together they never hold more than 24.
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: research
spec:
  resources:
    gpu: {quota: 16, limit: 24}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: vision
spec:
  parentQueue: research
  namespaces: ["vision-*"]
  resources:
    gpu: {quota: 10, overQuotaWeight: 2}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: speech
spec:
  parentQueue: research
  namespaces: [speech]
  resources:
    gpu: {quota: 6, limit: 12}
