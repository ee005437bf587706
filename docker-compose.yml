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
  secrets: [&service-url {source: service_url, target: chartlens_database_url}, chartlens_redis_url]
  depends_on:
    grant: {condition: service_completed_successfully}
    redis: {condition: service_started}

x-worker: &worker
  <<: *chartlens
  build: {context: ., target: worker}
  command: [worker]
  environment:
    <<: *environment
    CHARTLENS_MODEL: /models/SmolLM3-3B
  secrets: [{source: worker_url, target: chartlens_database_url}, chartlens_redis_url]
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
    secrets: [{source: owner_url, target: chartlens_database_url}]
    volumes: ["keys:/var/lib/chartlens/keys", "checkpoints:/var/lib/chartlens/checkpoints"]
    depends_on:
      postgres: {condition: service_healthy}
    restart: "no"

  grant:
    <<: *confined
    image: postgres:15
    user: postgres
    entrypoint: [sh, -c, 'PGPASSWORD=$$(cat /run/secrets/postgres_password) exec psql "$$@"', psql]
    command:
      - --quiet
      - --set=service=chartlens_service
      - --set=worker=chartlens_worker
      - --file=/run/secrets/logins_sql
      - --file=/roles.sql
    environment: {PGHOST: postgres, PGUSER: chartlens}
    secrets: [postgres_password, logins_sql]
    volumes: ["./deploy/roles.sql:/roles.sql:ro"]
    depends_on:
      migrate: {condition: service_completed_successfully}
    restart: "no"

  api:
    <<: *chartlens
    command: [serve, --host, 0.0.0.0, --port, "8470", --no-scheduler]
    environment:
      <<: *environment
      CHARTLENS_TLS_CERT: /run/secrets/tls_cert
      CHARTLENS_TLS_KEY: /run/secrets/tls_key
    secrets: [*service-url, chartlens_redis_url, tls_cert, tls_key]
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
    # Or the host would have an address on it, and its own services could be reached.
    driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}
  # Docker publishes no port from an internal network. This one lets connections in, and
  # without masquerading no reply can come back to one that a container opens.
  door:
    driver_opts:
      com.docker.network.bridge.name: chartlens-door
      com.docker.network.bridge.enable_ip_masquerade: "false"

volumes:
  database:
  keys:
  checkpoints:

secrets:
  postgres_password: {file: secrets/postgres_password}
  logins_sql: {file: secrets/logins_sql}
  owner_url: {file: secrets/owner_url}
  service_url: {file: secrets/service_url}
  worker_url: {file: secrets/worker_url}
  chartlens_redis_url: {file: secrets/chartlens_redis_url}
  redis_conf: {file: secrets/redis_conf}
  tls_cert: {file: secrets/tls_cert}
  tls_key: {file: secrets/tls_key}
