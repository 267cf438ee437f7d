"""A misspelt column name must raise, since an absent column silently has default values."""

import pytest

from streamdedup.core.documents import DocumentBatch


@pytest.mark.parametrize(
    "access_column",
    [
        lambda batch, name: batch.get_column(name),
        lambda batch, name: batch.get_array(name),
        lambda batch, name: batch.columns.get(name, ()),
        lambda batch, name: batch.columns.__setitem__(name, [1]),
        lambda batch, name: DocumentBatch(batch.contents, **{name: [1]}),
    ],
    ids=["get_column", "get_array", "get", "assignment", "constructor"],
)
def test_unknown_column_name_raises(access_column):
    batch = DocumentBatch([b"text"])
    access_column(batch, "scope")
    with pytest.raises(KeyError, match="unknown document column 'scopes'"):
        access_column(batch, "scopes")
