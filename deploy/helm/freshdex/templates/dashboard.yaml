{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata := include "freshdex.metadata" (list . "dashboard") | fromYaml }}
  {{- toYaml (merge $metadata (pick .Values.grafanaDashboard "labels" "annotations")) | nindent 2 }}
data:
  freshdex.json: {{ .Files.Get "files/dashboard.json" | mustFromJson | toJson | quote }}
{{- end }}
