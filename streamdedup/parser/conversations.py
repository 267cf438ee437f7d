"""Extracts the text of a field that holds a list of strings, chat messages or content parts.

Every value of a message is read unless its key is known to be bookkeeping, so that a key of an
unknown API can make two conversations differ, but never makes them equal.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from xxhash import xxh3_64_intdigest as hash64

from streamdedup.core.documents import InvalidRecordError
from streamdedup.parser.values import (
    Fields,
    describe_type,
    format_cell,
    format_depth_error,
    has_wildcard,
    is_missing,
    is_sequence,
)

MESSAGE_KEYS = ("role", "from", "type")  # of OpenAI's messages, ShareGPT's, and content parts

_SYSTEM_ROLES = ("system", "developer")
# These are not compared, since each format spells them differently. A speaker's name is.
_STANDARD_ROLES = frozenset((
    "user", "human", "prompter", "assistant", "gpt", "chatgpt", "model", "bot", "ai", "bard",
    "bing", "tool", "function", "function_call", "function_response", "observation", "ipython",
))  # fmt: skip
_CONTENT_KEYS = frozenset(("content", "value", "text", "parts"))
_PART_LIST_KEYS = _CONTENT_KEYS | {"tool_calls"}
_STANDARD_TYPES = frozenset((
    "text", "input_text", "output_text", "message", "refusal", "reasoning", "thinking", "function",
    "function_call", "function_call_output", "tool_call", "tool_use", "tool_result",
)) | _STANDARD_ROLES  # fmt: skip
# Only in a message or a part of a standard type: in a tool's data, an id is content.
_BOOKKEEPING_KEYS = frozenset((
    "type", "id", "message_id", "call_id", "tool_call_id", "tool_use_id", "index", "timestamp",
    "created", "created_at", "weight", "loss", "cache_control", "signature",
))  # fmt: skip
_MEDIA_KEY = re.compile(r"image|audio|video|^file|attachment|inline_?data", re.IGNORECASE)
_MEDIA_TYPE = re.compile(r"image|audio|video|file$|document", re.IGNORECASE)
_MEDIA_PLACEHOLDER = re.compile(r"<(?:image|audio|video)>")  # the media is in another field


class TextCollector:
    """Collects the texts of one record's fields, in order."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.attachment_hash = 0  # of the images, audio and files, or 0 if there are none
        self.is_partial = False  # a message refers to media that it does not identify

    def add_field(self, value: Any, path: str) -> None:
        """Add the value at `path`, which is not missing. Raises `InvalidRecordError`."""
        if not is_sequence(value):
            self.texts.append(format_cell(value, path))
            return
        try:
            self._add_list(value, path)
        except RecursionError:
            raise InvalidRecordError(format_depth_error()) from None

    def _add_list(self, elements: Any, path: str) -> None:
        for element in elements:
            if isinstance(element, str):
                self.texts.append(element)
            elif isinstance(element, Mapping):
                if all(is_missing(element.get(key)) for key in MESSAGE_KEYS):
                    raise InvalidRecordError(
                        f"{path} is a list with an object that is not a chat message: name the "
                        f"field to compare, as in {path.removesuffix('.*')}.*.text"
                    )
                self._add_message(element)
            elif is_sequence(element):
                self._add_list(element, path)
            elif is_missing(element):
                continue
            elif has_wildcard(path):
                self.texts.append(format_cell(element, path))
            else:
                raise InvalidRecordError(
                    f"{path} is a list with {describe_type(element)}, not of strings or chat "
                    "messages: for a set of tokens, use tokens-field"
                )

    def _add_message(self, message: Fields) -> None:
        """Add an element of a list, which is a content part or a tool call if it has no role."""
        fields = _drop_missing_values(message)
        role = str(fields.pop("role" if "role" in fields else "from", ""))
        if (role or str(fields.get("type"))).lower() in _SYSTEM_ROLES:
            return
        if role and role.lower() not in _STANDARD_ROLES:
            self.texts.append(role)
        self._add_object(fields, is_message=bool(role))

    def _add_object(self, fields: dict[str, Any], is_message: bool) -> None:
        part_type = str(fields.get("type", "function" if "function" in fields else ""))
        if not is_message and _MEDIA_TYPE.search(part_type):
            ignored_keys = _BOOKKEEPING_KEYS - {"id"}  # which may be all that identifies the media
            if not self._add_attachment({key: fields[key] for key in fields.keys() - ignored_keys}):
                self.is_partial = True
            return
        if is_message or part_type in _STANDARD_TYPES:
            fields = {key: fields[key] for key in fields.keys() - _BOOKKEEPING_KEYS}
        for key in sorted(fields, key=lambda key: (key not in _CONTENT_KEYS, key)):
            if key in _PART_LIST_KEYS:
                self._add_content(fields[key])
            elif _MEDIA_KEY.search(key):
                self._add_attachment(fields[key])
            else:
                self._add_data({key: fields[key]})

    def _add_content(self, content: Any) -> None:
        if isinstance(content, str):
            self.texts.append(content)
            if _MEDIA_PLACEHOLDER.search(content):
                self.is_partial = True
        elif isinstance(content, Mapping):
            self._add_object(_drop_missing_values(content), is_message=False)
        elif is_sequence(content):
            for part in content:
                self._add_content(part)
        else:
            self._add_data(content)

    def _add_data(self, value: Any) -> None:
        """Add every key and scalar in `value`, such as a tool's arguments."""
        for leaf in self._iterate_leaves(value):
            if isinstance(leaf, bytes):
                self._add_attachment(leaf)
            else:
                self.texts.append(leaf)

    def _add_attachment(self, value: Any) -> bool:
        """Add `value` to `attachment_hash`, and return whether it holds anything."""
        leaves = list(self._iterate_leaves(value))
        for leaf in leaves:
            encoded = leaf if isinstance(leaf, bytes) else leaf.encode(errors="surrogatepass")
            self.attachment_hash = hash64(encoded, self.attachment_hash)
        return bool(leaves)

    def _iterate_leaves(self, value: Any) -> Iterator[str | bytes]:
        """Yield the non-empty scalars in `value`, and the keys above them, in sorted key order."""
        if isinstance(value, str | bytes):
            yield from filter(None, [value])
        elif isinstance(value, Mapping):
            for key in sorted(value, key=str):
                if leaves := list(self._iterate_leaves(value[key])):
                    yield from (str(key), *leaves)
        elif is_sequence(value):
            for element in value:
                yield from self._iterate_leaves(element)
        elif not is_missing(value):
            try:
                yield format_cell(value, "")
            except InvalidRecordError:  # an arbitrary Python object, such as a decoded image
                self.is_partial = True


def _drop_missing_values(fields: Fields) -> dict[str, Any]:
    """Arrow gives each object every key of its column, with null for those that it lacked."""
    return {str(key): value for key, value in fields.items() if not is_missing(value)}
