"""Settings for the preset and for the text differences that comparison ignores."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from streamdedup.core.errors import SettingError
from streamdedup.settings.declaration import declare_setting
from streamdedup.settings.presets import PRESETS

Fold = Literal["accents", "lookalikes", "han", "digits", "stopwords", "stems", "hyphens", "symbols"]


@dataclass(frozen=True, kw_only=True, repr=False)
class NormalizationSettings:
    preset: Annotated[str | None, declare_setting(
        f"Named defaults for the other settings: {', '.join(PRESETS)}.", is_persisted=True
    )] = None  # fmt: skip
    fold: Annotated[tuple[Fold, ...], declare_setting(
        "Differences to ignore: accents, lookalikes, han, digits, stopwords, stems, hyphens or "
        "symbols. May repeat.", is_persisted=True,
    )] = ()  # fmt: skip
    code_tokens: Annotated[bool, declare_setting(
        "Compare as source code: case is significant, and every operator and bracket is a token. "
        "Of a directory, only the source files are read.",
        is_persisted=True, measures=("jaccard", "overlap"),
    )] = False  # fmt: skip

    def __post_init__(self) -> None:
        if self.code_tokens and self.fold:
            raise SettingError(
                f"fold {self.fold[0]} does not apply with code-tokens, which preset code sets: "
                "omit one of them"
            )
        # Canonicalize order and repetition, since the value is compared with the stored one.
        object.__setattr__(self, "fold", tuple(f for f in get_args(Fold) if f in self.fold))
        getattr(super(), "__post_init__", lambda: None)()
