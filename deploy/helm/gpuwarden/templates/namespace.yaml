{{- $name := include "gpuwarden.namespace" . }}
{{- $foreign := include "gpuwarden.foreign" (list . (lookup "v1" "Namespace" "" $name)) }}
{{- if and (ne $name .Release.Namespace) (not $foreign) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  labels:
    {{- include "gpuwarden.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
