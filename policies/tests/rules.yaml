# Run by `gpuwarden test`. They are in a subfolder so that `kubectl apply -f` skips them.
# A step is expected to be allowed, unless it lists the rules that deny it.
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: the-class-follows-the-workload
spec:
  steps:
    - pod: {gpus: 1, owner: kubeflow.org/Notebook}
      expect: {priorityClass: build, queue: default}
    - pod: {gpus: 1, owner: apps/Deployment}
      expect: {priorityClass: inference}
    - pod: {gpus: 1, owner: serving.knative.dev/Service}
      expect: {priorityClass: inference}
    - pod: {name: hub, gpus: 1, labels: {component: singleuser-server}}
      expect: {priorityClass: build}
    - finish: hub
    - pod: {gpus: 1, owner: leaderworkerset.x-k8s.io/LeaderWorkerSet}
      expect: {priorityClass: inference}
    - pod: {gpus: 1, owner: batch/Job}
      expect: {priorityClass: train}
    - pod: {gpus: 1, owner: apps/Deployment, priorityClass: build-preemptible}
      expect: {priorityClass: build-preemptible}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: only-gpu-pods-go-to-gpu-nodes
spec:
  steps:
    - pod: {gpus: 1}
      expect:
        patch:
          spec:
            tolerations: [{key: hardware, value: gpu}, {key: nvidia.com/gpu}]
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{key: hardware, values: [gpu]}]
    - pod: {cpu: 1, owner: apps/Deployment}
      expect:
        priorityClass: ""
        queue: ""
        patch: {spec: {tolerations: null, affinity: null}}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: gpu-pods-are-small-and-not-critical
spec:
  steps:
    - pod: {gpus: 2}
    - pod: {gpus: 3}
      expect: {denied: [shipped/max-gpus], message: the maximum is 2 GPUs}
    - pod: {gpus: 1, priorityClass: system-node-critical}
      expect: {denied: [shipped/no-system-classes]}
---
apiVersion: gpuwarden.dev/v1
kind: Test
metadata:
  name: gpus-must-be-asked-for
spec:
  steps:
    - pod:
        container: &sees-all {env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]}
      expect: {denied: [shipped/visible-devices]}
    - pod:
        spec: {ephemeralContainers: [{<<: *sees-all, name: debug}]}
      expect: {denied: [shipped/visible-devices]}
    - pod: {container: *sees-all, gpus: 1}
    - pod: {container: *sees-all, owner: apps/DaemonSet}
