"""Rejects combinations of settings that are valid individually."""

from streamdedup.core.errors import SettingError
from streamdedup.settings import DECLARATIONS, Settings
from streamdedup.settings.declaration import to_flag_name
from streamdedup.settings.matching import UNSUPPORTED_FOLDS
from streamdedup.settings.presets import PRESETS


def validate_combination(settings: Settings) -> None:
    """Raise `SettingError` if a setting does not apply to the measure or lacks a prerequisite.

    Call it after a state has supplied the omitted settings.
    """
    measure = settings.measure
    for name in sorted(settings.explicit_names | set(PRESETS.get(settings.preset or "", ()))):
        measures = DECLARATIONS[name].measures
        if measures and measure not in measures and getattr(settings, name):
            is_explicit = name in settings.explicit_names
            source = to_flag_name(name) if is_explicit else f"preset {settings.preset}"
            raise SettingError(
                f"{source} does not apply to measure {measure}: "
                f"omit it, or use measure {' or '.join(measures)}"
            )
    for fold in settings.fold:
        if fold in UNSUPPORTED_FOLDS.get(measure, ()):
            raise SettingError(
                f"fold {fold} does not apply to measure {measure}: omit it, or use measure jaccard"
            )
    for name, paths in (
        ("field-weight", settings.field_weights),
        ("require-field", settings.require_field),
    ):
        for path in sorted(set(paths) - set(settings.field_names)):
            raise SettingError(
                f"{name} names {path}, which is not compared: name one of "
                f"{', '.join(settings.text_field)}, or add it with text-field"
            )
    if "min_passage" in settings.explicit_names and not settings.passages:
        raise SettingError("min-passage requires passages: enable passages, or omit min-passage")
