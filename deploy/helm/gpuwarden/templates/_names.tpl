{{/* Our namespace is exempt from every rule, so it is never `default`. */}}
{{- define "gpuwarden.namespace" -}}
{{ eq .Release.Namespace "default" | ternary "gpuwarden-system" .Release.Namespace }}
{{- end }}

{{- define "gpuwarden.labels" -}}
app.kubernetes.io/name: gpuwarden
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "gpuwarden.selector" -}}
app.kubernetes.io/name: gpuwarden
app.kubernetes.io/component: server
{{- end }}

{{/* The body of `metadata` for an object in our namespace. Takes (list $ name). */}}
{{- define "gpuwarden.metadata" -}}
name: {{ last . }}
namespace: {{ include "gpuwarden.namespace" (first .) | quote }}
labels:
  {{- include "gpuwarden.labels" (first .) | nindent 2 }}
{{- end }}

{{/* Not empty if the object exists and is not this release's. Takes (list $ object). */}}
{{- define "gpuwarden.foreign" -}}
{{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-name" "" (last .) }}
{{- if and (last .) (ne $owner (first .).Release.Name) }}true{{ end }}
{{- end }}
