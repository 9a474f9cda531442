# One broker, one Redis and two schedulers, for trying subsched on one machine: see docs/deploying.md.
name: subsched

x-scheduler: &scheduler
  build: .  # its health check is in the Dockerfile
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-scheduler-environment: &scheduler-environment
  SUBSCHED_KAFKA: kafka:19092
  SUBSCHED_REDIS: redis://redis:6379
  SUBSCHED_FLEET: ${SUBSCHED_FLEET:-default}
  SUBSCHED_TOKEN: ${SUBSCHED_TOKEN:-}  # without one, only health and metrics are served
  SUBSCHED_READ_ONLY_TOKEN: ${SUBSCHED_READ_ONLY_TOKEN:-}

services:
  kafka:
    image: apache/kafka:4.2.1
    # Setting any KAFKA_* property discards all of the image's defaults, so this list is complete.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s
    restart: unless-stopped

  redis:
    image: redis:8.2.2-bookworm
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    user: redis
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 3s
      start_period: 30s
    restart: unless-stopped

  scheduler-1:
    <<: *scheduler
    environment:
      <<: *scheduler-environment
      SUBSCHED_INSTANCE: http://scheduler-1:8080
    ports: ["127.0.0.1:8080:8080"]

  scheduler-2:
    <<: *scheduler
    environment:
      <<: *scheduler-environment
      SUBSCHED_INSTANCE: http://scheduler-2:8080
    ports: ["127.0.0.1:8081:8080"]

volumes:
  kafka:
  redis:
