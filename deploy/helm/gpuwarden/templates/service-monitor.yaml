{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "gpuwarden.metadata" (list . "gpuwarden") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpuwarden}
  endpoints:
    - port: https
      scheme: https
      tlsConfig:
        serverName: gpuwarden.{{ include "gpuwarden.namespace" . }}.svc
        ca:
          secret: {name: {{ quote .Values.certificates.secretName }}, key: ca.crt}
{{- end }}
