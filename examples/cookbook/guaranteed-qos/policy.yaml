# A node under memory pressure evicts Guaranteed pods last, so inference pods must be Guaranteed:
# every container has CPU and memory limits, and requests that equal them.
apiVersion: gpuwarden.dev/v1
kind: Policy
metadata:
  name: guaranteed-qos
spec:
  rules:
    - name: inference
      match: {priorityClasses: [inference]}
      require:
        expression: |
          (object.spec.containers + object.spec.?initContainers.orValue([])).all(c,
            ['cpu', 'memory'].all(r,
              c.?resources.?limits[?r].hasValue() &&
              quantity(c.resources.requests[r]) == quantity(c.resources.limits[r])))
        message: >-
          as {{ priorityClass }}, each container needs CPU and memory limits,
          and requests that equal them.
