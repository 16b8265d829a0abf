# A new rule starts in Warn mode, and one team has an exception until a date. Change the mode to
# Enforce when `gpuwarden audit summary` shows that nobody is warned any more.
apiVersion: gpuwarden.dev/v1
kind: Policy
metadata:
  name: images
spec:
  mode: Warn
  rules:
    - name: pinned
      require:
        expression: object.spec.containers.all(c, !c.image.endsWith(':latest'))
        message: >-
          pin {{ object.spec.containers.map(c, c.image).filter(i, i.endsWith(':latest')) }}
          to a version.
---
apiVersion: gpuwarden.dev/v1
kind: PolicyException
metadata:
  name: nightly-builds
spec:
  rules: [images/pinned]
  match: {namespaces: [nightly]}
  reason: the nightly pipeline has no version tags yet
  expires: "2099-01-01T00:00:00Z"
