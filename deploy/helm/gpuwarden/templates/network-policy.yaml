{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gpuwarden.metadata" (list . "gpuwarden") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: gpuwarden}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: 8443
      {{- with .Values.networkPolicy.from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - ports:
        {{- range .Values.networkPolicy.apiServerPorts }}
        - port: {{ . }}
        {{- end }}
        # Some managed clusters give pods the API server by name.
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
{{- end }}
