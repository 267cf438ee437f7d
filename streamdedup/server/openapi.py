"""The OpenAPI specification, generated from the request and response types."""

from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from streamdedup.parser.schema import Schema, build_record_schema
from streamdedup.server.messages import (
    MAX_DOCUMENTS_PER_REQUEST,
    OPERATIONS,
    DocumentsBody,
    Health,
    Problem,
)
from streamdedup.server.request_validation import JSON_MEDIA_TYPE
from streamdedup.settings import Settings

_REFERENCE_TEMPLATE = "#/components/schemas/{name}"
_ERROR_DESCRIPTIONS = {
    "4XX": "The request was rejected, and nothing was stored.",
    "503": "The state backend is unreachable. Retry the request.",
}


def build_specification(settings: Settings) -> Schema:
    body_types: list[Any] = [Health, Problem]
    for operation in OPERATIONS:
        body_types += [operation.request_type, operation.response_type]
    schemas, components = msgspec.json.schema_components(
        body_types, ref_template=_REFERENCE_TEMPLATE
    )
    document = {"$ref": _REFERENCE_TEMPLATE.format(name="Document")}
    batch = {"type": "array", "items": document, "maxItems": MAX_DOCUMENTS_PER_REQUEST}
    schema_by_type = dict(zip(body_types, schemas, strict=True)) | {
        DocumentsBody: {"anyOf": [document, batch]}
    }

    def describe_body(body_type: Any) -> Schema:
        return {"content": {JSON_MEDIA_TYPE: {"schema": schema_by_type[body_type]}}}

    def describe_operation(name: str, summary: str | None, response_type: Any) -> Schema:
        responses = {"200": {"description": HTTPStatus.OK.phrase} | describe_body(response_type)}
        responses |= {
            code: {"description": text} | describe_body(Problem)
            for code, text in _ERROR_DESCRIPTIONS.items()
        }
        return {"operationId": name, "summary": summary or name, "responses": responses}

    paths = {}
    for name, handler, request_type, response_type in OPERATIONS:
        request = {"requestBody": {"required": True} | describe_body(request_type)}
        paths[f"/{name}"] = {
            "post": describe_operation(name, handler.__doc__, response_type) | request
        }
    health = describe_operation("health", "Whether the state is reachable.", Health)
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamdedup", "version": version("streamdedup")},
        "paths": paths | {"/health": {"get": health | {"security": []}}},
        "security": [{"token": []}] if settings.token else [],
        "components": {
            "schemas": components | {"Document": _build_document_schema(settings)},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _build_document_schema(settings: Settings) -> Schema:
    """Return the schema of a document: a record with the configured fields, or a string."""
    record = build_record_schema(settings)
    return {"description": "A record, or a plain text.", "anyOf": [record, {"type": "string"}]}
