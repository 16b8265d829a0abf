{{- /* Here and not in crds/, which Helm never upgrades. They outlive the release. */}}
{{ .Files.Get "generated/crds.yaml" }}
