# The course's stack. `./labctl up` drives this file; `docker compose up --wait` works as well.
# Every service runs one image, through one launcher: src/services/launch.py.
# A test holds this file to the table in src/labkit/_stack/services.py.
name: airflow-in-production

x-service: &service
  image: ${LABKIT_IMAGE:-airflow-in-production}
  pull_policy: never
  init: true
  labels:
    labkit.stack: ${LABKIT_STACK:-main}
  environment:
    STACK_TUNING: ${LABKIT_TUNING:-quick}
    STACK_POSTGRES: postgres:5432
    STACK_REPLICA: replica:5432
    STACK_PGBOUNCER: pgbouncer:6432
    STACK_API_SERVER: api-server:8080
    STACK_MOCK_API: mock-api:8000
    STACK_REDIS: redis:6379
    STACK_METRICS_BRIDGE: metrics-bridge:9125
    STACK_PROMETHEUS: prometheus:9090
    STACK_API_SERVER_2: api-server-2:8080
    STACK_AIRFLOW2_WEBSERVER: airflow2-webserver:8080
  volumes:
    - data:/stack
  stop_grace_period: 3s
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "2"}
  depends_on:
    init: {condition: service_completed_successfully}

x-needs-schema: &needs-schema
  <<: *service
  depends_on:
    migrate: {condition: service_completed_successfully}
    pgbouncer: {condition: service_started}

# Each probe starts a process in a container, which costs CPU. `docker compose up --wait` needs
# frequent ones. labctl runs its own, and so asks for few.
x-health: &health
  interval: ${LABKIT_HEALTH_INTERVAL:-10s}
  timeout: 8s
  retries: 3
  start_period: 300s

services:
  init:
    <<: *service
    command: init
    depends_on: {}
    pull_policy: build
    build: &build
      context: .
      dockerfile: docker/Dockerfile
      network: ${LABKIT_BUILD_NETWORK:-default}
      args: &build-arguments
        BASE_IMAGE: ${LABKIT_BASE_IMAGE:-debian:12-slim}
        INDEX_URL: ${UV_DEFAULT_INDEX:-${UV_INDEX_URL:-${PIP_INDEX_URL:-}}}
        EXTRA_INDEX_URL: ${UV_EXTRA_INDEX_URL:-${PIP_EXTRA_INDEX_URL:-}}
        # Passed on only if set. An empty value would hide the proxy in Docker's own configuration.
        http_proxy:
        https_proxy:
        no_proxy:
        HTTP_PROXY:
        HTTPS_PROXY:
        NO_PROXY:

  postgres:
    <<: *service
    command: postgres
    stop_signal: SIGINT  # Postgres's fast shutdown; SIGTERM waits for every client to leave
    shm_size: 256m
    logging:  # larger, to hold what lab.record_sql reads
      driver: json-file
      options: {max-size: 20m, max-file: "2"}
    ports: ["127.0.0.1:${LABKIT_POSTGRES_PORT:-}:5432"]
    healthcheck: {<<: *health, test: [CMD, sh, /opt/config/health, postgres]}

  migrate:
    <<: *service
    command: migrate
    depends_on:
      postgres: {condition: service_started}

  pgbouncer:
    <<: *service
    command: pgbouncer
    ports: ["127.0.0.1:${LABKIT_PGBOUNCER_PORT:-}:6432"]
    healthcheck: {<<: *health, test: [CMD, sh, /opt/config/health, pgbouncer]}

  replica:
    <<: *needs-schema
    command: replica
    stop_signal: SIGINT
    ports: ["127.0.0.1:${LABKIT_REPLICA_PORT:-}:5432"]
    healthcheck: {<<: *health, test: [CMD, sh, /opt/config/health, replica]}

  api-server:
    <<: *needs-schema
    command: api-server
    ports: ["127.0.0.1:${LABKIT_API_SERVER_PORT:-}:8080"]
    healthcheck: {<<: *health, test: [CMD, sh, /opt/config/health, api-server]}

  scheduler:
    <<: *needs-schema
    command: scheduler
    healthcheck: {<<: *health, test: [CMD, sh, /opt/config/health, scheduler]}

  dag-processor:
    <<: *needs-schema
    command: dag-processor
    healthcheck: {<<: *health, test: [CMD, sh, /opt/config/health, dag-processor]}

  triggerer:
    <<: *needs-schema
    command: triggerer
    healthcheck: {<<: *health, test: [CMD, sh, /opt/config/health, triggerer]}

  mock-api:
    <<: *needs-schema
    command: mock-api
    ports: ["127.0.0.1:${LABKIT_MOCK_API_PORT:-}:8000"]
    healthcheck: {<<: *health, test: [CMD, sh, /opt/config/health, mock-api]}

  # The extras. A lab starts those that it needs, through `lab.services`.
  scheduler-2: &extra
    <<: *service
    profiles: [extras]
    command: scheduler-2

  api-server-2:
    <<: *extra
    command: api-server-2
    ports: ["127.0.0.1:${LABKIT_API_SERVER_2_PORT:-}:8080"]

  redis:
    <<: *extra
    command: redis

  worker-1:
    <<: *extra
    command: worker-1

  worker-2:
    <<: *extra
    command: worker-2

  metrics-bridge:
    <<: *extra
    command: metrics-bridge

  prometheus:
    <<: *extra
    command: prometheus
    ports: ["127.0.0.1:${LABKIT_PROMETHEUS_PORT:-}:9090"]

  airflow2-scheduler:
    <<: *extra
    command: airflow2-scheduler
    image: &airflow2-image ${LABKIT_IMAGE:-airflow-in-production}-airflow2
    build:
      <<: *build
      args:
        <<: *build-arguments
        LOCK: docker/airflow2/requirements.txt

  airflow2-dag-processor:
    <<: *extra
    command: airflow2-dag-processor
    image: *airflow2-image

  airflow2-triggerer:
    <<: *extra
    command: airflow2-triggerer
    image: *airflow2-image

  airflow2-worker:
    <<: *extra
    command: airflow2-worker
    image: *airflow2-image

  airflow2-webserver:
    <<: *extra
    command: airflow2-webserver
    image: *airflow2-image
    ports: ["127.0.0.1:${LABKIT_AIRFLOW2_WEBSERVER_PORT:-}:8080"]

volumes:
  data:
