"""Settings that map a record's fields to a document."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from streamdedup.core.errors import SettingError
from streamdedup.settings.declaration import declare_setting, to_flag_name

KAFKA_KEY = "@key"
WHOLE_RECORD = "*"
# A record with a true value here is never dropped. A file's reader gives a hash of the file.
PARTLY_READ_FIELD = "partly_read"
METADATA_SETTINGS = ("id_field", "category_field", "scope_field", "owner_field", "change_field")
PATH_SETTINGS = ("text_field", "title_field", "html_field", "tokens_field", *METADATA_SETTINGS)
# Logstash, Elasticsearch and JSON-LD give ordinary fields such names.
_DATA_FIELDS_WITH_AT_SIGN = (
    "@context", "@graph", "@id", "@language", "@message", "@metadata", "@timestamp", "@type",
    "@value", "@version",
)  # fmt: skip


class ComparedFields(NamedTuple):
    """The paths that can supply a document's content. An empty path supplies none."""

    texts: tuple[str, ...]
    title: str
    html: str
    tokens: str
    prefers_html: bool  # over the text
    prefers_tokens: bool  # over the text and the page


@dataclass(frozen=True, kw_only=True, repr=False)
class FieldSettings:
    id_field: Annotated[str, declare_setting(
        f"Dotted path of the id, or {KAFKA_KEY} for the Kafka key.", min_length=1
    )] = "id"  # fmt: skip
    text_field: Annotated[tuple[str, ...], declare_setting(
        "Dotted path of the text, or of a list of strings or chat messages. In a list, a path "
        "takes an index or *. May repeat. If it is given, the title, page and tokens count only if "
        "their fields are given too.", min_length=1
    )] = ("text",)  # fmt: skip
    title_field: Annotated[str, declare_setting(
        "Dotted path of the title, which is compared along with the text."
    )] = "title"  # fmt: skip
    html_field: Annotated[str, declare_setting(
        "Dotted path of a web page, whose main text is compared if the record has no text."
    )] = "html"  # fmt: skip
    tokens_field: Annotated[str, declare_setting(
        "Dotted path of a token set, compared if the record has no text or this is given."
    )] = "tokens"  # fmt: skip
    category_field: Annotated[str, declare_setting(
        "Dotted path of the category, for which terms are counted as well."
    )] = "category"  # fmt: skip
    scope_field: Annotated[tuple[str, ...], declare_setting(
        "Dotted path of a value that ids and matches never cross. May repeat.", is_persisted=True
    )] = ()  # fmt: skip
    owner_field: Annotated[str, declare_setting(
        "Dotted path of the author or site. Documents of one owner never match each other.",
        is_persisted=True,
    )] = ""  # fmt: skip
    revisions: Annotated[bool, declare_setting(
        "Treat records that share an id as versions of one document. Off in a run with no state "
        "and no id-field.", is_persisted=True,
    )] = True  # fmt: skip
    change_field: Annotated[tuple[str, ...], declare_setting(
        "Dotted path of a field whose change makes a revision, though it is not compared; * is "
        "the whole record. May repeat."
    )] = ()  # fmt: skip
    max_document_bytes: Annotated[int, declare_setting(
        "Larger documents are rejected. At most 256 MiB.", ge=1, le=256 << 20
    )] = 16 << 20  # fmt: skip

    def __post_init__(self) -> None:
        for name in PATH_SETTINGS:
            for path in self.get_paths(name):
                if path.startswith("@") and path.split(".")[0] not in _DATA_FIELDS_WITH_AT_SIGN:
                    raise SettingError(
                        f"{to_flag_name(name)} cannot be {path!r}: name a field of the record. "
                        f"The only special field is {KAFKA_KEY}, for id-field"
                    )
        getattr(super(), "__post_init__", lambda: None)()

    def get_paths(self, setting_name: str) -> list[str]:
        """Return the record fields that one of `PATH_SETTINGS` names."""
        value = getattr(self, setting_name)
        special = {"id_field": KAFKA_KEY, "change_field": WHOLE_RECORD}.get(setting_name)
        return [p for p in ([value] if isinstance(value, str) else value) if p and p != special]
