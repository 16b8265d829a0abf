{{- /* Before `helm uninstall` takes the controller away, frees the pods that wait for it. */}}
{{- define "gpuwarden.hook" -}}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gpuwarden.metadata" (list . "gpuwarden-uninstall") | nindent 2 }}
  {{- include "gpuwarden.hook" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuwarden-uninstall
  {{- include "gpuwarden.hook" 0 | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [gpuwarden]
    verbs: [delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuwarden-uninstall
  {{- include "gpuwarden.hook" 1 | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuwarden-uninstall}
subjects:
  - kind: ServiceAccount
    name: gpuwarden-uninstall
    namespace: {{ include "gpuwarden.namespace" . | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "gpuwarden.metadata" (list . "gpuwarden-uninstall") | nindent 2 }}
  {{- include "gpuwarden.hook" 2 | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpuwarden, app.kubernetes.io/component: uninstall}
    spec:
      serviceAccountName: gpuwarden-uninstall
      restartPolicy: Never
      {{- include "gpuwarden.pod" . | nindent 6 }}
      containers:
        - {{ include "gpuwarden.container" . | indent 10 | trim }}
          args: [uninstall, --yes]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
