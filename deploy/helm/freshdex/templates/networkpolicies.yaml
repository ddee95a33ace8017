{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $needed := dict "queryFrom" .Values.ingress.query.enabled "hooksFrom" .Values.ingress.hooks.enabled "metricsFrom" .Values.serviceMonitor.enabled }}
{{- range $peers, $isNeeded := $needed }}
{{- if and $isNeeded (not (get $policy $peers)) }}
{{- fail (printf "networkPolicy.%s is empty, which would shut out the ingress controller or Prometheus" $peers) }}
{{- end }}
{{- end }}
{{- $callers := dict "query" $policy.queryFrom "detector" $policy.hooksFrom }}
{{- range $service, $port := include "freshdex.ports" . | fromYaml }}
{{- $it := list $ $service }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "freshdex.metadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "freshdex.selector" $it | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  {{- /* A rule without peers would admit everyone. */}}
  {{- with concat (get $callers $service | default list) $policy.metricsFrom }}
  ingress:
    - ports: [{port: {{ $port }}, protocol: TCP}]
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- if $policy.egress }}
  egress:
    {{- include "freshdex.egress" $ | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
