# Values for this chart with every part switched on, beside the three servers of this folder.
# The Secret freshdex holds ADMIN_KEY, APP_KEY, NATS_TOKEN, MILVUS_TOKEN and CMS_WEBHOOK_SECRET.
config:
  servers:
    nats: nats://${NATS_TOKEN}@nats:4222
    nats_replicas: 3
    milvus: http://milvus:19530
    milvus_token: ${MILVUS_TOKEN}
  keys:
    app:
      secret: ${APP_KEY}
      principals: any
  sources:
    handbook:
      kind: folder
      path: /sources/handbook
      readers: [everyone]
    cms:
      kind: http
      url: https://cms.example.com/freshdex
      webhook_secret: ${CMS_WEBHOOK_SECRET}
      readers: [everyone]

folders:
  handbook:
    mountPath: /sources/handbook
    volume: {persistentVolumeClaim: {claimName: handbook}}

defaults:
  image: {repository: registry.example.com/freshdex}
  env:
    POSTGRES_URL: {secretKeyRef: {name: postgres-app, key: uri}}

query:
  autoscaling: {enabled: true}

keda:
  enabled: true
  prometheusUrl: http://prometheus-operated.monitoring:9090

ingress:
  query: {enabled: true, host: search.example.com, tlsSecret: search-tls}
  hooks: {enabled: true, host: hooks.example.com, tlsSecret: hooks-tls}

networkPolicy:
  enabled: true
  queryFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}
  hooksFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  egress:
    - to: [{podSelector: {}}]
      ports: [{port: 5432}, {port: 4222}, {port: 19530}]
    # The CMS, and Hugging Face for the model.
    - ports: [{port: 443}]

serviceMonitor:
  enabled: true
  adminKey: {name: freshdex, key: ADMIN_KEY}
prometheusRule: {enabled: true}
grafanaDashboard: {enabled: true}
