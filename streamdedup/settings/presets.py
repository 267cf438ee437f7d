"""Named defaults for common use cases. docs/text.md explains their values."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "news": {
        "threshold": 0.6,
        "min_containment": 0.3,
        "drop_containment": 0.75,
        "protect_numbers": True,
        "fold": ("accents",),
    },
    "mirror": {"threshold": 0.5, "fold": ("accents", "lookalikes", "han", "hyphens")},
    "plagiarism": {
        "passages": True,
        "min_passage": 15,
        "max_matches": 100,
        "fold": ("lookalikes", "stems", "hyphens"),
    },
    "decontamination": {
        "measure": "overlap",
        "revisions": False,
        "max_matches": 100,
        "keywords": 0,
    },
    "code": {"code_tokens": True, "shingle": 7, "keywords": 0},
    "records": {"measure": "fields", "threshold": 0.7, "fold": ("accents",)},
}
