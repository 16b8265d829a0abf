# A Deployment's pods become `inference`: non-preemptible, so they must fit the queue's quota.
# gpuwarden adds the class, the queue, the tolerations and the node affinity.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  replicas: 3
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      containers:
        - name: server
          image: example.com/chat:1.4
          resources:
            limits: {nvidia.com/gpu: 1}
