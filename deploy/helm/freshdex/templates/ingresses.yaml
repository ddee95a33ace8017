{{- range $name, $service := dict "query" "query" "hooks" "detector" }}
{{- $ingress := get $.Values.ingress $name }}
{{- if $ingress.enabled }}
{{- $host := required (printf "ingress.%s.host is needed" $name) $ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "freshdex.metadata" (list $ $name) | nindent 2 }}
  {{- with $ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - hosts: [{{ $host | quote }}]
      secretName: {{ . | quote }}
  {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          - path: {{ ternary "/v1/hooks/" $ingress.path (eq $name "hooks") | quote }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "freshdex.name" (list $ $service) }}
                port: {name: http}
{{- end }}
{{- end }}
