"""The `KafkaClient` interface and its implementations. Only these import a Kafka library."""
