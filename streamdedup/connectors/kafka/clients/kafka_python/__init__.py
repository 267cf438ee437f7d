"""The `KafkaClient` for kafka-python, with every use of that library's private APIs."""
