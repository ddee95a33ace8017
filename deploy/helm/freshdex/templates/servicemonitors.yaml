{{- $monitor := .Values.serviceMonitor }}
{{- if $monitor.enabled }}
{{- range $service, $_ := include "freshdex.ports" . | fromYaml }}
{{- $it := list $ $service }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml (merge (include "freshdex.metadata" $it | fromYaml) (dict "labels" $monitor.labels)) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "freshdex.selector" $it | nindent 6 }}
  endpoints:
    - port: http
      {{- range $key := list "interval" "relabelings" "metricRelabelings" }}
      {{- with get $monitor $key }}
      {{- toYaml (dict $key .) | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if and (eq $service "query") $monitor.adminKey }}
      authorization:
        credentials:
          {{- toYaml $monitor.adminKey | nindent 10 }}
      {{- end }}
{{- end }}
{{- end }}
