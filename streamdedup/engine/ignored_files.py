"""Reads the files that the `ignore` setting names."""

from streamdedup.core.errors import InputError, SettingError
from streamdedup.settings import Settings, parse_settings
from streamdedup.similarity.ignored_text import TOKENS_PER_NGRAM, hash_ngrams
from streamdedup.text.characters import get_character_table


def read_ignored_texts(settings: Settings) -> list[bytes]:
    """Return the UTF-8 texts in `settings.ignore`.

    Raises `InputError` at an invalid record, and `SettingError` if every text is too short.
    """
    if not settings.ignore:
        return []
    from streamdedup import formats

    # The other file and field settings apply only to the inputs.
    file_settings = parse_settings(
        settings.get_values(settings.explicit_names & {"encoding", "max_document_bytes"})
        | {"code_tokens": settings.code_tokens}
    )
    inputs = formats.find_inputs(settings.ignore, file_settings)
    texts: list[bytes] = []
    for _, (documents, _, rejections) in formats.read_parsed_batches(inputs, file_settings):
        if rejections:
            raise InputError(f"at {rejections[0].origin}, {rejections[0].reason}")
        texts += [document.content for document in documents if not document.is_set]
    if hash_ngrams(texts, get_character_table()):
        return texts
    raise SettingError(
        f"ignore has no text of {TOKENS_PER_NGRAM} tokens or more: name files that have some"
    )
