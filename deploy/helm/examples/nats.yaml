# Values for the chart nats/nats.
config:
  cluster: {enabled: true, replicas: 3}
  jetstream:
    enabled: true
    fileStore:
      pvc: {size: 10Gi}
  merge:
    authorization:
      token: << $TOKEN >>
container:
  env:
    TOKEN:
      valueFrom:
        secretKeyRef: {name: freshdex, key: NATS_TOKEN}
podTemplate:
  topologySpreadConstraints:
    kubernetes.io/hostname: {maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
natsBox:
  enabled: false
