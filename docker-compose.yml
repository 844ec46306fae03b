# Needs POSTGRES_PASSWORD and FITLINE_API_KEY, in the environment or in .env. See docs/operations.md.
name: fitline

x-fitline: &fitline
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    FITLINE_DATABASE_URL: postgresql://fitline@postgres/fitline
    # Apart from the URL, so that the password may hold any character.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random secret}
    FITLINE_API_KEY: ${FITLINE_API_KEY:?set it to a long random secret}
  volumes:
    - data:/data
  depends_on:
    postgres:
      condition: service_healthy

services:
  api:
    <<: *fitline
    command: [fitline, serve, --host, 0.0.0.0, --port, "8000", --no-worker]
    ports:
      - ${FITLINE_PUBLISH:-127.0.0.1:8000}:8000

  worker:
    <<: *fitline
    command: [fitline, worker, --alive-file, /tmp/alive]
    healthcheck:
      test: [CMD-SHELL, "find /tmp/alive -mmin -1 | grep -q ."]
      interval: 10s
      start_period: 30s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: fitline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random secret}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fitline]
      interval: 5s
      start_period: 30s

volumes:
  data:
  postgres:
