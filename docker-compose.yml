# Redis, the API and one GPU worker. docs/deploy.md says how to make the keys that it asks for. On a host
# without a GPU:
#   docker compose -f docker-compose.yml -f docker/compose.cpu.yml up
name: raincast

# RAINCAST_ARCHIVE_DIR names a folder of the host, which user 10001 may write to, or the volume `archive`.
x-archive-volume: &archive-volume "${RAINCAST_ARCHIVE_DIR:-archive}:/archive"
# RAINCAST_NOTIFY_FILE names a file of the host, which user 10001 may read.
x-notify-volume: &notify-volume "${RAINCAST_NOTIFY_FILE:-/dev/null}:/notify.yml:ro"

# A setting with no value here is passed on from .env or the shell, if it is set there.
x-settings: &settings
  RAINCAST_REDIS_URL: "${RAINCAST_REDIS_URL:-redis://:${RAINCAST_REDIS_PASSWORD:?put one in .env, from `openssl rand -hex 24`}@redis:6379}"
  RAINCAST_ARCHIVE_DIR: ${RAINCAST_ARCHIVE_DIR:+/archive}
  RAINCAST_ARCHIVE_DAYS:
  RAINCAST_ARCHIVE_FORECAST_DAYS:
  RAINCAST_ARCHIVE_RESERVE_GB:
  RAINCAST_WEBHOOK_URL:
  RAINCAST_WEBHOOK_SECRET:
  RAINCAST_NOTIFY_FILE: ${RAINCAST_NOTIFY_FILE:+/notify.yml}
  RAINCAST_PUBLIC_URL:
  RAINCAST_HEARTBEAT_URL:
  RAINCAST_LEASE_SECONDS:
  RAINCAST_LOG_LEVEL:

x-logging: &logging
  driver: json-file
  options: {max-size: 20m, max-file: "5"}

x-raincast: &raincast
  build:
    context: .
    dockerfile: docker/Dockerfile
    args:
      TORCH_BUILD: ${RAINCAST_TORCH_BUILD:-}
  init: true
  logging: *logging
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:7.4-alpine
    # The password goes in on standard input, because anyone on the host can list a command's arguments.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass "$$REDISCLI_AUTH"
        appendonly yes
        appendfsync always
        save ""
        rdbcompression no
        maxmemory ${RAINCAST_REDIS_MAXMEMORY:-0}
        END
    environment:
      REDISCLI_AUTH: ${RAINCAST_REDIS_PASSWORD:-}
    user: redis
    logging: *logging
    restart: unless-stopped
    stop_grace_period: 60s
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 5m

  api:
    <<: *raincast
    command: [raincast, serve, --no-worker, --host, 0.0.0.0]
    environment:
      <<: *settings
      RAINCAST_WRITE_KEYS: "${RAINCAST_WRITE_KEYS:?put one in .env, from `openssl rand -hex 24`}"
      RAINCAST_READ_KEYS: "${RAINCAST_READ_KEYS?put one in .env, or leave it empty there and set RAINCAST_OPEN_READS=true}"
      RAINCAST_OPERATOR_KEYS:
      RAINCAST_OPEN_READS:
      RAINCAST_MAX_REGIONS:
      RAINCAST_MAX_UPLOADS:
      RAINCAST_MAX_STREAMS:
      FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-127.0.0.1}
      RAINCAST_CORS_ORIGINS:
      RAINCAST_BASEMAP_URL:
      RAINCAST_BASEMAP_ATTRIBUTION:
    volumes:
      - *archive-volume
      - *notify-volume
    # On the host's loopback, for a TLS proxy: keys must not cross a network in plain HTTP.
    ports:
      - "127.0.0.1:${RAINCAST_PORT:-8000}:8000"
    stop_grace_period: 20s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *raincast
    command: [raincast, worker]
    environment:
      <<: *settings
      RAINCAST_DEVICE: ${RAINCAST_DEVICE:-cuda}
      RAINCAST_MODEL:
      RAINCAST_WEIGHTS_DIR: /weights
      RAINCAST_MAX_MODELS:
      OMP_NUM_THREADS:
    volumes:
      - "${RAINCAST_WEIGHTS_DIR:-./weights}:/weights:ro"
      - *archive-volume
      - *notify-volume
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, raincast, worker, --check]
      interval: 30s
      timeout: 15s
      start_period: 2m
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

volumes:
  archive:
  redis:
