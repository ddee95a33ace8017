{{- define "freshdex.toml" -}}
{{- if not (or (compact (values (.Values.config.keys | default dict))) .Values.config.oidc) -}}
{{- fail "config needs keys or oidc: without them, anyone who reaches the query service could read every document" -}}
{{- end -}}
{{- include "freshdex.refuseSecrets" (list "config" (omit .Values.config "groups" "identities")) -}}
{{- toToml .Values.config -}}
{{- end }}

{{/* Takes a path and its value. The message leaves the value out, since it may reach a pipeline's log. */}}
{{- define "freshdex.refuseSecrets" -}}
{{- $path := first . -}}
{{- $value := last . -}}
{{- if kindIs "map" $value -}}
  {{- range $key, $item := $value }}{{ include "freshdex.refuseSecrets" (list (printf "%s.%s" $path $key) $item) }}{{ end -}}
{{- else if kindIs "slice" $value -}}
  {{- range $value }}{{ include "freshdex.refuseSecrets" (list $path .) }}{{ end -}}
{{- else if $value -}}
  {{- $literal := regexReplaceAll `\$\{\w+\}` (toString $value) "" -}}
  {{- $isSecret := regexMatch `[._](secret|token|api_key|access_key|account_key)$` $path -}}
  {{- $inUrl := regexMatch `://[^/@:]*:[^/@]+@|(nats|tls)://[^/@:]+@|[?&][^=&]*(?i:password|token|secret|sig)=[^&]` $literal -}}
  {{- if or $inUrl (and $isSecret (trimAll ":" $literal)) -}}
    {{- fail (printf "%s holds a secret, which would go into a ConfigMap: write ${NAME}, and put NAME into a Secret" $path) -}}
  {{- end -}}
{{- end -}}
{{- end }}
