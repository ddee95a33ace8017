{{- with .Values.keda }}
{{- if .enabled }}
{{- $job := include "freshdex.name" (list $ "reconciler") }}
{{- $ours := .selector | default (printf "namespace=%q, job=%q" $.Release.Namespace $job) }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "freshdex.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "freshdex.name" (list $ "worker") }}
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      {{- /* KEDA's own name for it can be too long. */}}
      name: {{ include "freshdex.name" (list $ "backlog") }}
      {{- with .behavior }}
      behavior:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "keda.prometheusUrl must name the Prometheus that scrapes the reconcilers" .prometheusUrl | quote }}
        threshold: {{ int .documentsPerWorker | quote }}
        {{- /* Missing gauges are then an error, on which the count stays, and not an empty backlog. */}}
        ignoreNullValues: "false"
        {{- /* Every reconciler reports the same. More workers do nothing for retries or a paused source. */}}
        query: >-
          sum(clamp_min(
          sum by (source) (max by (source, stage, lane) (freshdex_lane_depth{ {{- $ours -}} }))
          - max by (source) (freshdex_documents{ {{- $ours }}, state="retrying"}), 0)
          * (1 - max by (source) (freshdex_source_paused{ {{- $ours -}} })))
        {{- with .metadata }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .authenticationRef }}
      authenticationRef:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
