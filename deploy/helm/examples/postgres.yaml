# For the CloudNativePG operator, which writes the address and password into the Secret postgres-app.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: postgres
spec:
  instances: 3
  bootstrap:
    initdb: {database: freshdex, owner: freshdex}
  postgresql:
    # Or a failover could lose a hint that was acknowledged.
    synchronous: {method: any, number: 1}
    parameters:
      max_connections: "500"
  storage:
    size: 100Gi
