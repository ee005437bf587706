# docs/deployment.md has the steps.
name: chartlens

x-confined: &confined
  networks: [inside]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: {core: 0}  # a core dump would hold notes
  restart: unless-stopped

x-environment: &environment
  CHARTLENS_SECRETS_DIR: /run/secrets
  CHARTLENS_KEYS_DIR: /var/lib/chartlens/keys/ring
  CHARTLENS_CHECKPOINT_DIR: /var/lib/chartlens/checkpoints

x-chartlens: &chartlens
  <<: *confined
  build: {context: ., target: service}
  user: "10001"
  environment: *environment
  secrets: [chartlens_database_url, chartlens_redis_url]
  volumes: ["keys:/var/lib/chartlens/keys:ro"]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}

x-worker: &worker
  <<: *chartlens
  build: {context: ., target: worker}
  command: [worker, --model, /models/SmolLM3-3B]
  volumes: ["keys:/var/lib/chartlens/keys:ro", "./models:/models:ro"]
  stop_grace_period: 2m

services:
  postgres:
    <<: *confined
    image: postgres:15
    user: postgres
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    shm_size: 256m
    environment:
      POSTGRES_USER: chartlens
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres_password
    secrets: [postgres_password]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, chartlens]
      interval: 3s
      retries: 20

  redis:
    <<: *confined
    image: redis:7.2
    user: redis
    command: [redis-server, /run/secrets/redis_conf]
    secrets: [redis_conf]

  migrate:
    <<: *chartlens
    command: [init, --no-token]  # a token printed here would end up in the container's log
    volumes: ["keys:/var/lib/chartlens/keys", "checkpoints:/var/lib/chartlens/checkpoints"]
    depends_on:
      postgres: {condition: service_healthy}
    restart: "no"

  api:
    <<: *chartlens
    command: [serve, --host, 0.0.0.0, --port, "8470", --no-scheduler]
    environment:
      <<: *environment
      CHARTLENS_TLS_CERT: /run/secrets/tls_cert
      CHARTLENS_TLS_KEY: /run/secrets/tls_key
    secrets: [chartlens_database_url, chartlens_redis_url, tls_cert, tls_key]
    volumes: ["keys:/var/lib/chartlens/keys:ro", "checkpoints:/var/lib/chartlens/checkpoints:ro"]
    networks: [inside, door]
    ports: ["${CHARTLENS_LISTEN:-127.0.0.1:8470}:8470"]

  scheduler:
    <<: *chartlens
    command: [scheduler]
    volumes: ["keys:/var/lib/chartlens/keys:ro", "checkpoints:/var/lib/chartlens/checkpoints"]

  worker:
    <<: *worker
    profiles: [cpu]

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

networks:
  inside:
    internal: true
  # Docker publishes no port from an internal network. This one lets connections in, and
  # without masquerading no reply can come back to one that a container opens.
  door:
    driver_opts:
      com.docker.network.bridge.enable_ip_masquerade: "false"

volumes:
  database:
  keys:
  checkpoints:

secrets:
  postgres_password: {file: secrets/postgres_password}
  chartlens_database_url: {file: secrets/chartlens_database_url}
  chartlens_redis_url: {file: secrets/chartlens_redis_url}
  redis_conf: {file: secrets/redis_conf}
  tls_cert: {file: secrets/tls_cert}
  tls_key: {file: secrets/tls_key}
