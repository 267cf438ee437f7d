# Kafka, Redis, two workers and sample traffic. The ports are open to this machine only.
# `--profile monitoring` adds Prometheus and Grafana.
x-streamdedup: &streamdedup
  build: {context: ., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.2.2  # not 4.3 or 4.4.0: see "Kafka versions" in docs/worker.md
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: NETWORK://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: NETWORK://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: NETWORK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 6
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:19092
      interval: 10s
      retries: 12

  redis:
    image: redis:7.4
    # One write a batch makes it cheap to sync each: no acknowledged write is lost in a crash.
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      retries: 60

  worker:
    <<: *streamdedup
    environment:
      STREAMDEDUP_BROKERS: kafka:19092
      STREAMDEDUP_STATE: redis://redis:6379
      STREAMDEDUP_WINDOW: 7d  # without one, Redis and the workers grow until they are full
      STREAMDEDUP_METRICS_HOST: 0.0.0.0  # the Compose network only: the port is not published
      STREAMDEDUP_METRICS_PORT: 9464
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"
      interval: 10s
      start_period: 60s
    deploy: {replicas: 2}
    restart: on-failure:5

  traffic:  # an hour of made-up news; leave it out with --scale traffic=0
    <<: *streamdedup
    entrypoint: [sh, -c, python /traffic.py | streamdedup send -]
    init: true
    environment:
      STREAMDEDUP_BROKERS: kafka:19092
    volumes: ["./deploy/traffic.py:/traffic.py:ro"]
    depends_on:
      kafka: {condition: service_healthy}

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:  # anyone on this machine may look, and nobody can log in
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboard.json
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/datasource.yml:ro
      - ./deploy/grafana/dashboard.json:/dashboard.json:ro
    depends_on: [prometheus]

volumes:
  kafka:
  redis:
