# Denied: the shipped policy allows 2 GPUs a pod.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: example.com/trainer:2.0
          resources:
            limits: {nvidia.com/gpu: 8}
