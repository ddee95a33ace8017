{{- range $service, $_ := include "freshdex.ports" . | fromYaml }}
{{- $it := list $ $service }}
{{- $budget := (include "freshdex.settings" $it | fromYaml).disruptionBudget }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "freshdex.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: {{ $budget.maxUnavailable }}
  {{- /* While Postgres is away no pod is ready, which must not hold up a node's drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "freshdex.selector" $it | nindent 6 }}
{{- end }}
{{- end }}
