{{/* Short enough that the longest suffix still makes a DNS label. */}}
{{- define "freshdex.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-freshdex" .Release.Name) (contains "freshdex" .Release.Name) -}}
{{- $name = .Values.fullnameOverride | default $name -}}
{{- if gt (len $name) 52 -}}
{{- $name = printf "%s-%s" (trunc 43 $name | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "freshdex.ports" -}}
query: 8700
detector: 8701
worker: 8702
reconciler: 8703
{{- end }}

{{/* From here on, the argument is a list: the root, and a component. */}}

{{- define "freshdex.name" -}}
{{ include "freshdex.fullname" (first .) }}-{{ last . }}
{{- end }}

{{- define "freshdex.selector" -}}
app.kubernetes.io/name: freshdex
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "freshdex.metadata" -}}
{{- $root := first . -}}
name: {{ include "freshdex.name" . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "freshdex.labels" . | nindent 2 }}
{{- end }}

{{- define "freshdex.labels" -}}
{{- $root := first . -}}
{{- $own := include "freshdex.selector" . | fromYaml -}}
{{- $_ := set $own "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ := set $own "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $_ := set $own "helm.sh/chart" (printf "freshdex-%s" $root.Chart.Version | replace "+" "_" | trunc 63) -}}
{{- toYaml (merge $own $root.Values.commonLabels) -}}
{{- end }}

{{/* The component's values, over the defaults. */}}
{{- define "freshdex.settings" -}}
{{- $values := (first .).Values -}}
{{- toYaml (mergeOverwrite (deepCopy $values.defaults) (deepCopy (get $values (last .) | default dict))) -}}
{{- end }}
