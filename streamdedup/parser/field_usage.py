"""Tracks which fields an input's records have, so that a misspelt field setting is noticed."""

from streamdedup.core.documents import DocumentBatch
from streamdedup.core.errors import InputError
from streamdedup.settings import Settings
from streamdedup.settings.declaration import to_flag_name


class FieldUsage:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._compared_paths: set[str] = set()
        self._missing_paths = dict(settings.named_paths)
        self.document_count = 0

    def add_batch(self, documents: DocumentBatch) -> None:
        self.document_count += len(documents)
        self._compared_paths |= documents.compared_paths
        for path in documents.present_paths:
            self._missing_paths.pop(path, None)

    def list_compared_paths(self) -> list[str]:
        """Return the fields that supplied any compared content, with the title first."""
        fields = self._settings.compared_fields
        ordered = dict.fromkeys((fields.title, *fields.texts, fields.html, fields.tokens))
        return [path for path in ordered if path in self._compared_paths]

    def describe_missing_fields(self) -> str:
        """Name the explicitly set fields that no record has had, or return an empty string.

        Until a record is accepted, the rejections are more informative, so no field counts as
        missing.
        """
        if not self.document_count or not self._missing_paths:
            return ""
        missing = (f"{path} ({to_flag_name(name)})" for path, name in self._missing_paths.items())
        return f"no record has the field {' or '.join(missing)}: correct the name, or leave it out"

    def validate_named_fields(self) -> None:
        """Raise `InputError` if an explicitly given field is missing from all records so far."""
        if message := self.describe_missing_fields():
            raise InputError(message)
