# freshdex on one machine, with Milvus standalone. docs/kubernetes.md has the commands.
name: freshdex

x-freshdex: &freshdex
  image: freshdex:local
  pull_policy: never
  environment:
    FRESHDEX_CONFIG: /etc/freshdex/freshdex.toml
    FRESHDEX_HOST: 0.0.0.0
    ADMIN_KEY: ${ADMIN_KEY:?put a random one into .env}
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a random one into .env}
  volumes:
    - ./freshdex.toml:/etc/freshdex/freshdex.toml:ro
    - ${DOCS:-../../examples/handbook}:/sources/docs:ro
    - models:/var/cache/models
  networks: [default, servers]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *freshdex
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    migrate: {condition: service_completed_successfully}

x-ready: &ready
  interval: 10s
  timeout: 5s
  start_period: 3m

services:
  migrate:
    <<: *freshdex
    build: ../..
    pull_policy: build
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}

  query:
    <<: *service
    command: [serve, query]
    ports: ["127.0.0.1:8700:8700"]
    healthcheck:
      <<: *ready
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8700/readyz')"]

  detector:
    <<: *service
    command: [serve, detector]
    ports: ["127.0.0.1:8701:8701"]
    healthcheck:
      <<: *ready
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8701/readyz')"]

  worker:
    <<: *service
    command: [serve, worker]
    healthcheck:
      <<: *ready
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8702/readyz')"]

  reconciler:
    <<: *service
    command: [serve, reconciler]
    healthcheck:
      <<: *ready
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8703/readyz')"]

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: freshdex
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a random one into .env}
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql"]
    networks: [servers]
    healthcheck:
      <<: *ready
      interval: 2s
      # Over TCP, since the server that sets up a new database answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=freshdex]

  nats:
    image: nats:2.14.2-alpine
    restart: unless-stopped
    command: [--jetstream, --store_dir=/data]
    volumes: ["nats:/data"]
    networks: [servers]

  # With etcd built in and its files on a volume, as its makers run it in one container.
  milvus:
    image: milvusdb/milvus:v2.6.15
    restart: unless-stopped
    command: [milvus, run, standalone]
    environment:
      DEPLOY_MODE: STANDALONE
      COMMON_STORAGETYPE: local
      ETCD_USE_EMBED: "true"
      ETCD_DATA_DIR: /var/lib/milvus/etcd
      ETCD_CONFIG_PATH: /milvus/configs/etcd.yaml
    configs: [{source: etcd, target: /milvus/configs/etcd.yaml}]
    security_opt: ["seccomp:unconfined"]
    volumes: ["milvus:/var/lib/milvus"]
    networks: [servers]
    healthcheck:
      <<: *ready
      test: [CMD, curl, --fail, "http://127.0.0.1:9091/healthz"]

configs:
  etcd:
    content: |
      listen-client-urls: http://127.0.0.1:2379
      advertise-client-urls: http://127.0.0.1:2379
      auto-compaction-mode: revision
      auto-compaction-retention: "1000"

networks:
  # NATS and Milvus ask for no credentials here, so they publish no port and have no route out.
  servers: {internal: true}

volumes:
  milvus:
  models:
  nats:
  postgres:
