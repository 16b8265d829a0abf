{{- /* Roles for people. The chart binds none of them. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuwarden-author
  labels:
    {{- include "gpuwarden.labels" . | nindent 4 }}
rules:
  - apiGroups: [gpuwarden.dev]
    resources: [queues, policies, policyexceptions, settings]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuwarden-auditor
  labels:
    {{- include "gpuwarden.labels" . | nindent 4 }}
rules:
  - apiGroups: [gpuwarden.dev]
    resources: [queues, policies, policyexceptions, settings]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, events]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gpuwarden.metadata" (list . "gpuwarden-auditor") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps, pods, pods/log]
    verbs: [get, list, watch]
