{{- range $service, $port := include "freshdex.ports" . | fromYaml }}
{{- $it := list $ $service }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "freshdex.metadata" $it | nindent 2 }}
  {{- if and (eq $service "query") $.Values.query.service.annotations }}
  annotations:
    {{- toYaml $.Values.query.service.annotations | nindent 4 }}
  {{- end }}
spec:
  {{- if eq $service "query" }}
  type: {{ $.Values.query.service.type }}
  {{- else if ne $service "detector" }}
  {{- /* Only scrapers look for these. */}}
  clusterIP: None
  {{- end }}
  selector:
    {{- include "freshdex.selector" $it | nindent 4 }}
  ports:
    - {name: http, port: {{ $port }}, targetPort: http, appProtocol: http}
{{- end }}
