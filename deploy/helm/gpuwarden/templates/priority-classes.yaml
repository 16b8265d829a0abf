apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpuwarden-critical
  labels:
    {{- include "gpuwarden.labels" . | nindent 4 }}
value: 1000000000
description: For gpuwarden's own pods, which no workload may displace.
{{- if .Values.priorityClasses.create }}
{{- range .Files.Get "generated/priority-classes.yaml" | fromYamlArray }}
{{- $value := int .value }}
{{- if $.Values.priorityClasses.equalNonPreemptible }}
{{- $value = min $value 100 }}
{{- end }}
{{- $existing := lookup "scheduling.k8s.io/v1" "PriorityClass" "" .name }}
{{- if not (include "gpuwarden.foreign" (list $ $existing)) }}
{{- if and $existing (ne (int $existing.value) (int $value)) }}
{{- fail (printf "a class's value cannot change: run `kubectl delete priorityclass %s` first" .name) }}
{{- end }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ .name }}
  labels:
    {{- include "gpuwarden.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
value: {{ $value }}
description: {{ quote .description }}
{{- end }}
{{- end }}
{{- end }}
