# Runs the pipeline Kafka -> Go function -> PostgreSQL on throwaway servers.
#
#   docker compose -f deploy/compose.yaml up --build
#   docker compose -f deploy/compose.yaml run --rm publish
#   docker compose -f deploy/compose.yaml exec postgres psql -U foz replica -c 'select count(*) from dbo.orders'
name: foz

x-foz: &foz
  build: ..
  volumes: [ "../config:/etc/foz:ro" ]
  read_only: true
  tmpfs: [ "/tmp:exec,mode=1777" ] # the compiled function runs from there
  cap_drop: [ ALL ]
  security_opt: [ "no-new-privileges:true" ]
  init: true

services:
  foz:
    <<: *foz
    command: [ run, kafka_to_postgres.yaml ]
    environment:
      BROKERS: kafka:9092
      PG_DSN: postgres://foz@postgres/replica?sslmode=disable
      PGPASSWORD: &password ${PG_PASSWORD:-only-for-trying}
      HTTP_ADDRESS: 0.0.0.0:4195
    ports: [ "127.0.0.1:4195:4195" ]
    stop_grace_period: 30s # must be longer than shutdown_timeout
    restart: unless-stopped
    healthcheck:
      test: [ CMD, wget, -qO-, "http://127.0.0.1:4195/ready" ]
      interval: 10s
      start_period: 30s
    depends_on:
      topic: { condition: service_completed_successfully }
      postgres: { condition: service_healthy }

  publish:
    <<: *foz
    profiles: [ demo ]
    command: [ run, demo/publish.yaml ]
    environment:
      BROKERS: kafka:9092
    depends_on:
      topic: { condition: service_completed_successfully }

  topic:
    image: &kafka docker.io/apache/kafka:4.1.0
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092
      --create --if-not-exists --topic erp.changes --partitions 3
    depends_on:
      kafka: { condition: service_healthy }

  kafka:
    image: *kafka
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [ CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list ]
      interval: 10s
      start_period: 60s

  postgres:
    image: docker.io/library/postgres:18
    environment:
      POSTGRES_USER: foz
      POSTGRES_PASSWORD: *password
      POSTGRES_DB: replica
    healthcheck:
      # Check over TCP, because the temporary server that initialises the database listens only on its Unix socket.
      test: [ CMD, pg_isready, -h, 127.0.0.1, -U, foz, -d, replica ]
      interval: 2s
      start_period: 60s
