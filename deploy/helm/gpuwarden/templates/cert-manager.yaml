{{- if eq .Values.certificates.source "certManager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "gpuwarden.metadata" (list . "gpuwarden") | nindent 2 }}
spec:
  secretName: {{ quote .Values.certificates.secretName }}
  dnsNames: [gpuwarden.{{ include "gpuwarden.namespace" . }}.svc]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.certificates.issuerRef | default (dict "name" "gpuwarden-ca") | toJson }}
{{- if not .Values.certificates.issuerRef }}
---
# The authority outlives the certificates, so that a renewal leaves the caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "gpuwarden.metadata" (list . "gpuwarden-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: gpuwarden CA
  secretName: gpuwarden-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: gpuwarden-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "gpuwarden.metadata" (list . "gpuwarden-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "gpuwarden.metadata" (list . "gpuwarden-ca") | nindent 2 }}
spec:
  ca: {secretName: gpuwarden-ca}
{{- end }}
{{- end }}
