"""The JSON Schema of an input record, derived from the field settings."""

from typing import Annotated, Any

import msgspec

from streamdedup.core.results import Id
from streamdedup.parser.conversations import MESSAGE_KEYS
from streamdedup.parser.values import WILDCARD, has_wildcard, parse_index
from streamdedup.settings import Settings

Schema = dict[str, Any]

_MESSAGE_SCHEMA = {
    "description": "A chat message or a content part.",
    "anyOf": [{"required": [key]} for key in MESSAGE_KEYS],
}
_Message = Annotated[dict[str, Any], msgspec.Meta(extra_json_schema=_MESSAGE_SCHEMA)]
_TextList = list[str | _Message | list[Any] | None]
_MAX_DESCRIBED_INDEX = 100  # a schema has an entry for each earlier element
_OPTIONAL_FIELD_TYPES = {"id_field": Id, "category_field": Any, "owner_field": Id}


def build_record_schema(settings: Settings) -> Schema:
    """Return the input schema, which allows additional fields.

    It requires every scope field, and at least one compared field, which may be null.
    """
    compared = settings.compared_fields
    # A wildcard makes a list of the values that it selects.
    content_types: dict[str, Any] = {
        path: Id | bool | _TextList | _Message if has_wildcard(path) else Id | bool | _TextList
        for path in (*compared.texts, compared.title)
    }
    content_types[compared.html] = str
    content_types[compared.tokens] = Id if has_wildcard(compared.tokens) else list[Id]
    content_types.pop("", None)
    optional_types = [
        (path, field_type)
        for name, field_type in _OPTIONAL_FIELD_TYPES.items()
        for path in settings.get_paths(name)
    ]
    return {
        "type": "object",
        "anyOf": [_build_field_schema(path, Any, is_required=True) for path in content_types],
        "allOf": [
            _build_field_schema(path, field_type, is_required=False)
            for path, field_type in (*content_types.items(), *optional_types)
        ]
        + [_build_field_schema(path, Id | bool, is_required=True) for path in settings.scope_field],
    }


def _build_field_schema(path: str, field_type: Any, is_required: bool) -> Schema:
    schema = msgspec.json.schema(
        field_type if is_required or field_type is Any else field_type | None
    )

    def build_nested_schema(segments: list[str]) -> Schema:
        inner = build_nested_schema(segments[1:]) if segments[1:] else schema
        constraints = {"type": "object", "required": segments[:1]} if is_required else {}
        object_schema = {"properties": {segments[0]: inner}} | constraints
        if segments[0] != WILDCARD and parse_index(segments[0]) is None:
            return object_schema
        if not is_required:
            return object_schema | _build_element_schema(segments[0], inner)
        list_schema: Schema = {"type": "array", "contains": inner}
        if (index := parse_index(segments[0])) is not None:
            list_schema["minItems"] = index + 1 if index >= 0 else -index
        if field_type is not Any:
            return {"anyOf": [object_schema, list_schema]}
        # The parser reads a null element, or an empty list, as a null field.
        has_null = {"type": "array", "contains": {"type": "null"}}
        return {"anyOf": [object_schema, list_schema, has_null, {"const": []}]}

    if "." not in path:
        return build_nested_schema([path])
    # A dotted path also matches a field whose name contains those dots.
    return {
        "anyOf" if is_required else "allOf": [
            build_nested_schema(path.split(".")),
            build_nested_schema([path]),
        ]
    }


def _build_element_schema(segment: str, element: Schema) -> Schema:
    """Apply `element` to what a path's `segment` selects. JSON Schema cannot count from the end."""
    if (index := parse_index(segment)) is None:
        return {"items": element}
    return {"prefixItems": [{}] * index + [element]} if 0 <= index < _MAX_DESCRIBED_INDEX else {}
