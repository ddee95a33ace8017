{{/* What the pods of the services and of the migration share. Each takes a list: the root, and a component. */}}

{{- define "freshdex.podLabels" -}}
{{- $own := include "freshdex.settings" . | fromYaml -}}
{{- toYaml (merge (include "freshdex.selector" . | fromYaml) $own.podLabels (first .).Values.commonLabels) -}}
{{- end }}

{{- define "freshdex.mounted" -}}
{{- $values := (first .).Values -}}
{{- $mounted := dict -}}
{{- range $name, $mount := $values.files }}{{ $_ := set $mounted (print "file-" $name) $mount }}{{ end -}}
{{- if has (last .) (list "detector" "worker" "reconciler") -}}
{{- range $name, $mount := $values.folders }}{{ $_ := set $mounted (print "folder-" $name) $mount }}{{ end -}}
{{- end -}}
{{- toYaml $mounted -}}
{{- end }}

{{- define "freshdex.pod" -}}
{{- $root := first . -}}
{{- $own := include "freshdex.settings" . | fromYaml -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  {{- toYaml $own.podSecurityContext | nindent 2 }}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "initContainers" }}
{{- with get $own $key }}
{{ toYaml (dict $key .) }}
{{- end }}
{{- end }}
volumes:
  - name: config
    configMap:
      name: {{ include "freshdex.name" (list $root (ternary "migration" "config" (eq (last .) "migration"))) }}
  - name: tmp
    emptyDir: {}
  - name: models
    {{- with $root.Values.modelCache.existingClaim }}
    persistentVolumeClaim:
      claimName: {{ . | quote }}
    {{- else }}
    emptyDir: {}
    {{- end }}
  {{- range $name, $mount := include "freshdex.mounted" . | fromYaml }}
  {{- /* Or an fsGroup would change the owner of every document. */}}
  {{- with $mount.volume.persistentVolumeClaim }}{{ $_ := set . "readOnly" true }}{{ end }}
  - name: {{ $name }}
    {{- toYaml $mount.volume | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "freshdex.container" -}}
{{- $root := first . -}}
{{- $own := include "freshdex.settings" . | fromYaml -}}
{{- $env := dict "FRESHDEX_CONFIG" "/etc/freshdex/freshdex.toml" "HF_HOME" "/var/cache/models" "HOME" "/tmp" -}}
name: {{ last . }}
image: {{ printf "%s:%s" $own.image.repository ($own.image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $own.image.pullPolicy }}
command: [freshdex]
{{- with $root.Values.existingSecret }}
envFrom:
  - secretRef:
      name: {{ . | quote }}
{{- end }}
env:
  {{- range $name, $value := mergeOverwrite $env $own.env }}
  - name: {{ $name | quote }}
    {{- if kindIs "map" $value }}
    valueFrom:
      {{- toYaml $value | nindent 6 }}
    {{- else }}
    value: {{ $value | quote }}
    {{- end }}
  {{- end }}
{{- with $own.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  {{- toYaml $own.securityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: config, mountPath: /etc/freshdex, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  - {name: models, mountPath: /var/cache/models}
  {{- range $name, $mount := include "freshdex.mounted" . | fromYaml }}
  - name: {{ $name }}
    readOnly: true
    {{- toYaml (omit $mount "volume") | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "freshdex.serviceAccount" -}}
{{- with .Values.serviceAccount }}{{ .name | default (ternary (include "freshdex.fullname" $) "default" .create) }}{{ end -}}
{{- end }}

{{- define "freshdex.egress" -}}
- ports:
    - {port: 53, protocol: UDP}
    - {port: 53, protocol: TCP}
{{ toYaml .Values.networkPolicy.egress }}
{{- end }}
