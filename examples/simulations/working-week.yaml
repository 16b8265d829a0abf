# No policy of its own, so it runs under the shipped one or under --policies DIR. Each job gets
# its queue and its class from those rules: a Deployment is inference, and a Notebook is build.
apiVersion: gpuwarden.dev/v1
kind: Scenario
metadata: {name: working-week}
spec:
  duration: 5d
  nodes:
    - count: 2
      gpus: 4
      taints: [{key: hardware, value: gpu, effect: NoSchedule}]
  jobs:
    - {name: chat, ownerKind: apps/Deployment, gpus: 1, runtime: 5d}
    - {name: notebook, ownerKind: kubeflow.org/Notebook, count: 4, start: 9h, every: 1d, runtime: [4h, 8h]}
    - {name: training, gpus: [1, 2], every: 1h, runtime: [2h, 3h, 6h], checkpoints: false}
