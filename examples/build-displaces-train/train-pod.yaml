apiVersion: v1
kind: Pod
metadata:
  name: train-pod
  labels:
    gpuwarden.dev/queue: test
    priorityClassName: train # 50, preemptible
spec:
  terminationGracePeriodSeconds: 5
  containers:
    - name: main
      image: ubuntu:24.04
      command: [sleep, infinity]
      resources:
        limits:
          nvidia.com/gpu: 1
