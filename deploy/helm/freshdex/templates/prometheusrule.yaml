{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $metadata := include "freshdex.metadata" (list . "alerts") | fromYaml }}
  {{- toYaml (merge $metadata (dict "labels" .Values.prometheusRule.labels)) | nindent 2 }}
spec:
  groups:
    {{- $rules := .Files.Get "files/rules.yaml" | fromYaml }}
    {{- required "files/rules.yaml is a link, and this copy of the chart has lost it" $rules.groups | toYaml | nindent 4 }}
{{- end }}
