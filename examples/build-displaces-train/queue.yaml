# At a queue's limit, a higher priority evicts a lower one.
# On a cluster with GPUs to spare:
#
#   kubectl apply -f queue.yaml
#   kubectl apply -f train-pod.yaml    # runs
#   kubectl apply -f build-pod.yaml    # train-pod is evicted; build-pod runs once it has gone
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata:
  name: test
spec:
  resources:
    gpu:
      quota: 1
      limit: 1
