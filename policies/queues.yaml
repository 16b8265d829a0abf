# Where a GPU pod goes when no label or namespace gives it another queue.
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: default
spec:
  resources:
    gpu:
      quota: 4 # guaranteed, and the most that build and inference pods may hold
      # limit: 8 # the most that all pods may hold; without it, train pods borrow any idle GPU
