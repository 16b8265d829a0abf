# The fields of gpuwarden.dev/v1 that documents-v1.yaml lacks. Never edit this: add a file.
apiVersion: gpuwarden.dev/v1
kind: Settings
metadata: {name: default}
spec:
  gpuModels:
    - name: h100
      nodeSelector: {matchLabels: {model: h100}}
      tolerations: [{key: model, operator: Exists}]
      hourlyPrice: 4.1
      capacity: 64
    - name: l4
      nodeSelector: {matchExpressions: [{key: model, operator: In, values: [l4]}]}
  startTimeout: 2m
  packing: {enabled: false}
  gangs: {enabled: false}
  ignoredResources: [example.com/slice]
  users: {labels: [example.com/user], annotateWorkloads: true}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: class}
spec:
  paused: true
  ordering: Fair
  resources:
    gpu:
      models:
        h100: {quota: 2, limit: 4}
        l4: {quota: 8}
      perUser: {limit: 2}
      budget: {gpuHours: 500, period: Week}
      grants:
        - {gpus: 8, model: h100, from: "2027-03-01T00:00:00Z", until: "2027-03-08T00:00:00Z", reason: exams}
---
apiVersion: gpuwarden.dev/v1
kind: Policy
metadata: {name: notebooks}
spec:
  rules:
    - name: queue
      match: {labels: {component: singleuser-server}}
      queue: {default: class}
    - name: maximum
      match: {metered: true, gpuModels: [h100]}
      maximum: {perPod: {gpu: 1}}
