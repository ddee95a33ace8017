# Values for the chart zilliztech/milvus: one Milvus, with its own etcd and MinIO.
cluster: {enabled: false}
pulsarv3: {enabled: false}
etcd: {replicaCount: 1}
minio: {mode: standalone}
extraConfigFiles:
  # It starts with the user root and the password Milvus. Change that, and make a user for freshdex.
  user.yaml: |
    common:
      security:
        authorizationEnabled: true
