"""JSON Schemas of the messages, derived from the output types and the field settings."""

import msgspec

from streamdedup.connectors.kafka.output_lines import (
    KafkaAlertLine,
    KafkaKeywordsLine,
    KafkaRejection,
)
from streamdedup.parser.schema import Schema, build_record_schema
from streamdedup.settings import Settings

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_OUTPUT_TYPES = {
    "duplicates": KafkaAlertLine,
    "keywords": KafkaKeywordsLine,
    "rejected": KafkaRejection,
}


def build_schema(stream: str, settings: Settings) -> Schema:
    schema = (
        msgspec.json.schema(_OUTPUT_TYPES[stream])
        if stream in _OUTPUT_TYPES
        else build_record_schema(settings)
    )
    return {"$schema": _DIALECT, "title": stream} | schema
