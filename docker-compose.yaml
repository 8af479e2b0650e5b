# A small cluster on one host. `make .env` writes its secrets; then `docker compose up --build`.
name: shardline

x-worker-environment: &worker-environment
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__LOAD_EXAMPLES: "False"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run make .env}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run make .env}
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0
  AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run make .env}@postgres/airflow
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run make .env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run make .env}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  AWS_ENDPOINT_URL: http://s3:8333
  HF_HUB_DISABLE_TELEMETRY: "1"
  SHARDLINE_CACHE_SECRET: ${API_SECRET}
  SHARDLINE_SPECS: /opt/airflow/specs

x-airflow: &airflow
  image: shardline-airflow:0.1.0
  build: {context: ., dockerfile: docker/Dockerfile}
  restart: unless-stopped
  environment: &environment
    <<: *worker-environment
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD}@postgres/airflow
    AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME: "0.2"
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run make .env}
    AIRFLOW__CORE__AUTH_MANAGER: airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /tmp/passwords.json
  volumes:
    - ./dags:/opt/airflow/dags:ro
    - ./docker/specs:/opt/airflow/specs:ro
    - logs:/opt/airflow/logs
  depends_on:
    init: {condition: service_completed_successfully}

x-health: &health {interval: 15s, timeout: 30s, retries: 10, start_period: 30s}

x-worker: &worker
  <<: *airflow
  environment: *worker-environment
  healthcheck:
    <<: *health
    test: celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -d celery@$$HOSTNAME

services:
  postgres:
    image: postgres:18.6
    restart: unless-stopped
    environment: {POSTGRES_USER: airflow, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}"}
    volumes: [postgres:/var/lib/postgresql]
    healthcheck: {<<: *health, test: pg_isready --host 127.0.0.1 --username airflow}

  redis:
    image: redis:8.8.0
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD}"]
    environment: {REDISCLI_AUTH: "${REDIS_PASSWORD}"}
    healthcheck: {<<: *health, test: redis-cli ping | grep -q PONG}

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=1024
      -volume.max=0 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0 -s3.config=/etc/s3.json
    configs: [{source: s3, target: /etc/s3.json}]
    ports: ["127.0.0.1:8333:8333"]
    volumes: [s3:/data]
    healthcheck: {<<: *health, test: "wget -q -O /dev/null http://127.0.0.1:8333/healthz"}

  init:
    <<: *airflow
    restart: "no"
    command: [python, /opt/initialize.py, /opt/sample]
    volumes: [./docker/initialize.py:/opt/initialize.py:ro, ./include/sample:/opt/sample:ro]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
      s3: {condition: service_healthy}

  api-server:
    <<: *airflow
    environment:
      <<: *environment
      PASSWORDS: '{"admin": "${ADMIN_PASSWORD:?run make .env}"}'
    command: [bash, -c, 'echo "$$PASSWORDS" >/tmp/passwords.json && exec airflow api-server']
    ports: ["127.0.0.1:8080:8080"]
    healthcheck: {<<: *health, test: "curl --fail http://127.0.0.1:8080/api/v2/version"}

  scheduler:
    <<: *airflow
    command: scheduler
    healthcheck: {<<: *health, test: airflow jobs check --job-type SchedulerJob --local}

  dag-processor:
    <<: *airflow
    command: dag-processor
    healthcheck: {<<: *health, test: airflow jobs check --job-type DagProcessorJob --local}

  triggerer:
    <<: *airflow
    command: triggerer
    healthcheck: {<<: *health, test: airflow jobs check --job-type TriggererJob --local}

  worker:
    <<: *worker
    command: celery worker --queues default --concurrency 2
    deploy: {replicas: 2}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    image: shardline-airflow-gpu:0.1.0
    build: {context: ., dockerfile: docker/Dockerfile, args: {EXTRAS: "airflow,gpu"}}
    command: celery worker --queues gpu --concurrency 1
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

configs:
  s3:
    content: |
      {"identities": [{"name": "shardline", "actions": ["Admin", "Read", "Write", "List"],
        "credentials": [{"accessKey": "${S3_ACCESS_KEY}", "secretKey": "${S3_SECRET_KEY}"}]}]}

volumes:
  logs:
  postgres:
  s3:
