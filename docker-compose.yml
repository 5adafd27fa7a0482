# Redis, the API and one GPU worker. On a host without a GPU:
#   docker compose -f docker-compose.yml -f docker/compose.cpu.yml up
name: raincast

x-raincast: &raincast
  build:
    context: .
    dockerfile: docker/Dockerfile
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, everysec, --save, ""]
    user: redis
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
      RAINCAST_REDIS_URL: redis://redis:6379
      RAINCAST_CORS_ORIGINS: ${RAINCAST_CORS_ORIGINS:-}
      RAINCAST_BASEMAP_URL: ${RAINCAST_BASEMAP_URL:-}
      RAINCAST_BASEMAP_ATTRIBUTION: ${RAINCAST_BASEMAP_ATTRIBUTION:-}
    # Anyone who reaches this port can write, so it stays on the host's loopback.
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
      RAINCAST_REDIS_URL: redis://redis:6379
      RAINCAST_DEVICE: cuda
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
  redis:
