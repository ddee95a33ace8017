apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "freshdex.metadata" (list . "config") | nindent 2 }}
data:
  freshdex.toml: |
    {{- include "freshdex.toml" . | nindent 4 }}
