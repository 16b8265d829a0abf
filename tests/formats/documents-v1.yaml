# Every field of gpuwarden.dev/v1. Clusters hold such resources, so never edit this: add a file.
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: top}
---
apiVersion: gpuwarden.dev/v1
kind: Queue
metadata: {name: lab}
spec:
  parentQueue: top
  namespaces: [lab, "ml-*"]
  priority: 200
  resources:
    gpu: {quota: 0.5, limit: -1, overQuotaWeight: 2}
    cpu: {quota: 500m, limit: 32}
    memory: {quota: 64Gi, limit: 1T}
---
apiVersion: gpuwarden.dev/v1
kind: Policy
metadata: {name: all}
spec:
  mode: Warn
  rules:
    - name: priority
      mode: Enforce
      match: {gpu: true, queued: true, namespaces: [lab], labels: {a: b}, ownerKinds: [batch/Job]}
      exclude:
        namespaceSelector:
          matchLabels: {a: b}
          matchExpressions: [{key: c, operator: Exists}]
      priority: {default: train, allowed: ["*"], forbidden: ["system-*"]}
    - name: placement
      match: {queues: [lab], priorityClasses: [train], expression: gpus > 1}
      placement:
        tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 5}]
        nodeAffinity:
          required: [{key: a, operator: In, values: [b]}]
          preferred: [{key: a, operator: Gt, values: ["1"], weight: 10}]
    - name: maximum
      maximum: {perPod: {gpu: 2}, perContainer: {cpu: 4, memory: 16Gi}}
    - name: defaults
      defaults: {requests: {cpu: 500m}, limits: {memory: 2Gi}, activeDeadlineSeconds: 60}
    - name: require
      require: {expression: "quantity('1') <= gpus", message: "{{ queue }}"}
    - name: variables
      deviceVariables: {names: [NVIDIA_VISIBLE_DEVICES], harmlessValues: [none]}
---
apiVersion: gpuwarden.dev/v1
kind: Policy
metadata: {name: slipped}
spec: {rulez: []}
status:
  lastValidSpec: '{"rules":[{"name":"kept","maximum":{"perPod":{"gpu":1}}}]}'
---
apiVersion: gpuwarden.dev/v1
kind: PolicyException
metadata: {name: big-run}
spec: {rules: [all/maximum], match: {namespaces: [lab]}, reason: deadline, expires: "2027-03-01T00:00:00Z"}
---
apiVersion: gpuwarden.dev/v1
kind: Settings
metadata: {name: default}
spec:
  mode: Warn
  nonPreemptibleFrom: 110
  accelerators: [{resource: nvidia.com/gpu, gpus: 1}, {deviceClass: gpu.nvidia.com}]
  fairShare: {kValue: 0.5, halfLife: 12h}
  reclaim: {enabled: false, minRuntime: 5m, maxGracePeriod: 1m}
  capacity: {gpu: 64}
