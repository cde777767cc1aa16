# A server, a worker and PostgreSQL on one machine. See docs/operations.md.
name: tuneloop

x-tuneloop: &tuneloop
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 75s  # Longer than shutdown_seconds.
  depends_on:
    postgresql:
      condition: service_healthy
  environment:
    TUNELOOP_API_KEY: ${TUNELOOP_API_KEY:?Set it to the first admin key, of 16 characters or more}
    TUNELOOP_DATABASE_URL: postgresql://tuneloop@postgresql/tuneloop
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set it to any password}
    TUNELOOP_ARTIFACTS_URL: /weights
    TUNELOOP_UPSTREAMS: ${TUNELOOP_UPSTREAMS:-}
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
  volumes:
    - home:/data
    - models:/models
    - weights:/weights

services:
  server:
    <<: *tuneloop
    command: [serve, --no-worker]
    ports: ["127.0.0.1:8400:8400"]

  worker:
    <<: *tuneloop
    command: [worker]
    healthcheck:
      disable: true  # It has no port. The server's /readyz says whether one is running.

  postgresql:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: tuneloop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it to any password}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tuneloop]
      interval: 2s
      retries: 30
    volumes:
      - database:/var/lib/postgresql/data

volumes:
  database:
  home:
  models:
  weights:
