{{- range $service, $port := include "freshdex.ports" . | fromYaml }}
{{- $it := list $ $service }}
{{- $own := include "freshdex.settings" $it | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "freshdex.metadata" $it | nindent 2 }}
  {{- with $own.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if not (or $own.autoscaling.enabled (and (eq $service "worker") $.Values.keda.enabled)) }}
  replicas: {{ int $own.replicas }}
  {{- end }}
  strategy:
    {{- toYaml (ternary (pick $own.strategy "type") $own.strategy (eq $own.strategy.type "Recreate")) | nindent 4 }}
  selector:
    matchLabels:
      {{- include "freshdex.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "freshdex.podLabels" $it | nindent 8 }}
      annotations:
        checksum/config: {{ include "freshdex.toml" $ | sha256sum | quote }}
        {{- with $own.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "freshdex.serviceAccount" $ }}
      {{- /* After it has lingered, a service drains for 5 seconds and flushes its telemetry for 2. */}}
      terminationGracePeriodSeconds: {{ add $own.lingerSeconds 30 }}
      {{- with $own.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- $selector := dict "labelSelector" (dict "matchLabels" (include "freshdex.selector" $it | fromYaml)) }}
        {{- range . }}
        - {{ toYaml (ternary . (merge (dict) . $selector) (hasKey . "labelSelector")) | indent 10 | trim }}
        {{- end }}
      {{- end }}
      {{- include "freshdex.pod" $it | nindent 6 }}
      containers:
        - {{ include "freshdex.container" $it | indent 10 | trim }}
          args:
            - serve
            - {{ $service }}
            - {{ print "--host=" $own.listenAddress | quote }}
            - --port={{ $port }}
            - --linger={{ int $own.lingerSeconds }}
          ports:
            - {name: http, containerPort: {{ $port }}}
          {{- range $probe, $path := dict "startupProbe" "/healthz" "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{ $probe }}:
            httpGet: {path: {{ $path }}, port: http}
            {{- with get $own $probe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
{{- end }}
