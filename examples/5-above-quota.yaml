# Denied after the chat Deployment, which holds 3 of the default queue's 4 guaranteed GPUs.
apiVersion: v1
kind: Pod
metadata:
  name: reranker
  labels:
    priorityClassName: inference
spec:
  containers:
    - name: server
      image: example.com/reranker:0.9
      resources:
        limits: {nvidia.com/gpu: 2}
