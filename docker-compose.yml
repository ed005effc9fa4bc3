# One machine:  docker compose up -d
# Replicas:     docker compose --profile cluster up -d proxy    (see docs/operations.md)
# With MQTT:    docker compose --profile mqtt up -d             (see docs/home-assistant.md)

# Each is passed through from the shell or .env, if set. Paths are paths in the container.
x-settings: &settings
  FACEROLL_DATABASE_URL:
  FACEROLL_ADMIN_KEY:
  FACEROLL_PROFILE:
  FACEROLL_EMBEDDER:
  FACEROLL_MODELS_DIR:
  FACEROLL_EXECUTION_PROVIDER:
  FACEROLL_CORS_ORIGINS:
  FACEROLL_LOG_LEVEL:
  FACEROLL_WORKERS:
  FACEROLL_MAX_QUEUE:
  FACEROLL_MQTT_URL:
  FACEROLL_MQTT_CA_FILE:
  FACEROLL_MQTT_MAX_AGE_SECONDS:
  FACEROLL_MAX_PHOTO_MEGABYTES:
  FACEROLL_MAX_MEGAPIXELS:
  FACEROLL_MAX_DECODE_MEGABYTES:
  FACEROLL_MAX_PHOTOS:
  FACEROLL_MAX_REQUEST_MEGABYTES:
  FACEROLL_MAX_FACES:
  FACEROLL_MAX_METADATA_KILOBYTES:
  HF_ENDPOINT:
  HF_HUB_DOWNLOAD_TIMEOUT:
  HF_HUB_OFFLINE:

x-faceroll: &faceroll
  build: .
  restart: unless-stopped
  stop_grace_period: 40s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-replica: &replica
  <<: *faceroll
  profiles: [cluster]
  environment:
    <<: *settings
    FACEROLL_DATABASE_URL: postgresql://faceroll@postgres/faceroll
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
  depends_on:
    postgres: {condition: service_healthy}

services:
  faceroll:
    <<: *faceroll
    ports:
      # This machine only. FACEROLL_BIND=0.0.0.0 opens it to the network.
      - "${FACEROLL_BIND:-127.0.0.1}:${FACEROLL_PORT:-8000}:8000"
    environment: *settings
    volumes: ["data:/data"]

  replica-1: *replica
  replica-2: *replica

  mosquitto:
    image: eclipse-mosquitto:2
    profiles: [mqtt]
    restart: unless-stopped
    user: mosquitto
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    entrypoint: [sh, /mosquitto.sh]
    ports:
      # This machine only. MQTT_BIND=0.0.0.0 opens it to the network.
      - "${MQTT_BIND:-127.0.0.1}:1883:1883"
    environment:
      - MQTT_PASSWORD  # it refuses to start without one
    volumes: ["./deploy/mosquitto.sh:/mosquitto.sh:ro"]

  postgres:
    image: postgres:17
    profiles: [cluster]
    restart: unless-stopped
    environment:
      - POSTGRES_USER=faceroll
      - POSTGRES_PASSWORD  # it refuses to start without one
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, faceroll]
      interval: 2s
      retries: 30

  proxy:
    image: caddy:2
    profiles: [cluster]
    restart: unless-stopped
    ports: ["${FACEROLL_BIND:-127.0.0.1}:443:443"]
    environment:
      - FACEROLL_DOMAIN=${FACEROLL_DOMAIN:-localhost}
    volumes: ["./deploy/Caddyfile:/etc/caddy/Caddyfile:ro", "caddy:/data"]
    depends_on: [replica-1, replica-2]

volumes:
  data:
  postgres:
  caddy:
