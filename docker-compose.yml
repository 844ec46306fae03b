# Needs POSTGRES_PASSWORD and FITLINE_API_KEY, in the environment or in .env. See docs/operations.md.
# The profile `scale` adds an object store and a Dask cluster. See docs/scaling.md.
name: fitline

# Your own AWS_* variables come first. With STORE_PASSWORD, the rest lead to the service `store`.
x-store-access: &store-access
  AWS_ENDPOINT_URL: ${AWS_ENDPOINT_URL:-${STORE_PASSWORD:+http://store:8333}}
  AWS_REGION: ${AWS_REGION:-${AWS_DEFAULT_REGION:-us-east-1}}
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:-${STORE_PASSWORD:+fitline}}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:-${STORE_PASSWORD:-}}
  AWS_ENDPOINT_URL_S3:
  AWS_SESSION_TOKEN:

x-fitline: &fitline
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  env_file:
    - path: .env
      required: false
  environment:
    <<: *store-access
    FITLINE_DATA_DIR: /data
    FITLINE_DATABASE_URL: ${FITLINE_DATABASE_URL:-postgresql://fitline@postgres/fitline}
    # Apart from the URL, so that the password may hold any character.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random secret}
    FITLINE_API_KEY: ${FITLINE_API_KEY:?set it to a long random secret}
    FITLINE_DATASET_URL: ${FITLINE_DATASET_URL:-}
    FITLINE_REGISTER_PREFIXES: ${FITLINE_REGISTER_PREFIXES:-}
    FITLINE_DASK_SCHEDULER: ${FITLINE_DASK_SCHEDULER:-}
  volumes:
    - data:/data
  networks: [default, scale]
  depends_on:
    postgres:
      condition: service_healthy

# Dask runs whatever it is sent, so it publishes no port, and it is given no key to the API or the database.
x-dask: &dask
  profiles: [scale]
  build: .
  init: true
  restart: unless-stopped
  environment: *store-access
  networks: [scale]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health', timeout=5)"]
    interval: 10s
    start_period: 30s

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

  store:
    profiles: [scale]
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    environment: *store-access
    networks: [scale]
    # Without a secret it would let anyone in.
    entrypoint: [sh, -c, ': "$${AWS_SECRET_ACCESS_KEY:?set STORE_PASSWORD}"; exec weed "$$@"', weed]
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    volumes:
      - store:/data
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s

  dask-scheduler:
    <<: *dask
    command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:8787"]

  dask-worker:
    <<: *dask
    command:
      - dask
      - worker
      - tcp://dask-scheduler:8786
      - --nthreads=1
      - --memory-limit=1GB
      - --no-dashboard
      - --dashboard-address=127.0.0.1:8787
    deploy:
      replicas: 2
    depends_on:
      dask-scheduler:
        condition: service_healthy

networks:
  # Dask, and the store's gRPC port (18333), which shares S3's address and manages its users, trust whoever reaches
  # them. So this network holds only the containers that have the store's secret anyway.
  scale:

volumes:
  data:
  postgres:
  store:
