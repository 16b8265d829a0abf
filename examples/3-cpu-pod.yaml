# A pod with no GPU is left as it is, and so stays off the tainted GPU nodes.
apiVersion: v1
kind: Pod
metadata:
  name: preprocess
spec:
  containers:
    - name: main
      image: example.com/preprocess:3.1
      resources:
        requests: {cpu: 2, memory: 4Gi}
