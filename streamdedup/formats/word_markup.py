"""Parser targets for the XML parts of a Word document. lxml calls `start`, `data` and `end`."""

import functools
import re
from collections.abc import Mapping

from streamdedup.core.documents import InvalidRecordError
from streamdedup.parser.contents import format_size_error
from streamdedup.settings import Settings

Attributes = Mapping[str, str]

# By the end of the namespace, which is all that transitional and strict files have in common.
_NAMESPACE = re.compile(
    r"\{.*/(wordprocessingml|math|drawingml|chart|chartex)(?:/2006)?(?:/main)?}"
)
_PREFIXES = {"wordprocessingml": "w", "math": "m", "drawingml": "a", "chart": "c", "chartex": "c"}
_MAX_DEPTH = 256

# A text box is stored a second time as a fallback, moved text at its old position too, and the
# former properties of a run beside its current ones. `w:rt` is a phonetic guide.
_SKIPPED = {"Fallback", "w:moveFrom", "w:del", "w:rPrChange", "w:pPrChange", "w:rt"}
_TEXTS = {"w:t", "m:t", "a:t", "c:v", "c:pt"}
_PARAGRAPHS = {"w:p", "a:p", "c:pt"}
_RUN_CHARACTERS = {
    "w:tab": "\t",
    "w:ptab": "\t",
    "w:br": "\n",
    "w:cr": "\n",
    "w:noBreakHyphen": "-",
}
# An equation in linear form: what precedes each of these elements' content.
_EQUATION_SYMBOLS = {
    "m:oMath": " ", "m:e": " ", "m:num": " ", "m:den": " / ", "m:sup": " ^ ", "m:sub": " _ ",
    "m:rad": " √ ", "m:d": " ( ", "m:lim": " ", "m:mr": " ; ",
}  # fmt: skip
_EQUATION_END_SYMBOLS = {"m:oMath": " ", "m:d": " ) ", "m:f": " ", "m:sup": " ", "m:sub": " "}
_UNREAD_REASONS = {
    **dict.fromkeys(["w:object", "w:altChunk", "w:subDoc"], "embedded files"),
    **dict.fromkeys(["w:contentPart", "contentPart"], "handwriting"),
    **dict.fromkeys(["w:checkBox", "checkbox", "w:ddList"], "check boxes or drop-down lists"),
    "w:commentReference": "comments",
}
_FALSE_VALUES = ("0", "false", "off")
_PAGE_AREA = 595 * 842  # A4, in square points
_EMU_PER_POINT = 12700
_POINTS_PER_UNIT = {"pt": 1, "in": 72, "cm": 28.35, "mm": 2.835, "px": 0.75}
_VML_SIZE = re.compile(r"(?<![\w-])(?:width|height):\s*(\d{1,9}(?:\.\d+)?)(pt|in|cm|mm|px)")


@functools.lru_cache(maxsize=1024)
def _shorten_tag(tag: str) -> str:
    """`prefix:name` in the namespaces of `_PREFIXES`, and the local name in all others."""
    namespace, name = _NAMESPACE.match(tag), tag.rpartition("}")[2]
    return f"{_PREFIXES[namespace[1]]}:{name}" if namespace else name


def _get_attribute(attributes: Attributes, name: str, default: str = "") -> str:
    """Return the value of the attribute whose local name is `name`, or `default`."""
    return next((v for key, v in attributes.items() if key.rpartition("}")[2] == name), default)


def _is_true(attributes: Attributes) -> bool:
    return _get_attribute(attributes, "val") not in _FALSE_VALUES


class _Reader:
    def __init__(self) -> None:
        self._path: list[str] = [""]  # the open elements

    def start(self, tag: str, attributes: Attributes) -> None:
        if len(self._path) > _MAX_DEPTH:
            raise InvalidRecordError(f"the document's XML is nested over {_MAX_DEPTH} deep")
        name = _shorten_tag(tag)
        self._open_element(name, attributes)
        self._path.append(name)

    def end(self, tag: str) -> None:
        self._close_element(self._path.pop())

    def doctype(self, *declaration: str | None) -> None:
        raise InvalidRecordError("the document's XML has a DOCTYPE: save it again as .docx")

    def close(self) -> None:
        pass

    def _open_element(self, name: str, attributes: Attributes) -> None:
        raise NotImplementedError

    def _close_element(self, name: str) -> None:
        pass


class RelationshipReader(_Reader):
    def __init__(self) -> None:
        super().__init__()
        self.targets: dict[tuple[str, str], None] = {}  # the distinct types and targets, in order

    def _open_element(self, name: str, attributes: Attributes) -> None:
        if name == "Relationship" and attributes.get("TargetMode") != "External":
            relationship = attributes.get("Type", "").rpartition("/")[2]
            self.targets[relationship, attributes.get("Target", "")] = None


class StyleReader(_Reader):
    def __init__(self) -> None:
        super().__init__()
        self._style = ""
        self._bases: dict[str, str] = {}
        self._is_hidden: dict[str, bool] = {}

    def resolve_hidden(self) -> set[str]:
        """The ids of the styles that hide their text, themselves or by inheritance."""
        derived: dict[str, list[str]] = {}
        for style, base in self._bases.items():
            if style not in self._is_hidden:
                derived.setdefault(base, []).append(style)
        hidden = [style for style, is_hidden in self._is_hidden.items() if is_hidden]
        for style in hidden:
            hidden.extend(derived.pop(style, ()))
        return set(hidden)

    def _open_element(self, name: str, attributes: Attributes) -> None:
        if name == "w:style":
            self._style = _get_attribute(attributes, "styleId")
        elif name == "w:basedOn":
            self._bases[self._style] = _get_attribute(attributes, "val")
        elif name == "w:vanish" and self._path[-2:] == ["w:style", "w:rPr"]:
            self._is_hidden[self._style] = _is_true(attributes)


class TextReader(_Reader):
    """Collects the visible text of one or more parts, as if tracked changes were accepted."""

    def __init__(self, hidden_styles: set[str], settings: Settings) -> None:
        super().__init__()
        self.length, self.has_body, self.has_graphics = 0, False, False
        self.picture_area = self.max_picture_area = 0.0  # as fractions of a page
        self.unread_reason: str | None = None
        self._hidden_styles, self._settings = hidden_styles, settings
        self._paragraphs: list[list[str]] = []  # a text box follows the one that it is anchored in
        self._open_paragraphs: list[list[str]] = [[]]
        self._is_hidden = [False]  # for each open paragraph and run
        self._skipped_depth = 0
        self._frame_area = 0.0  # of the latest drawing

    def get_text(self) -> str:
        return "\n".join(map("".join, self._paragraphs)).strip("\n")

    def data(self, text: str) -> None:
        if self._path[-1] in _TEXTS and not self._skipped_depth:
            self._append_text(text)

    def _open_element(self, name: str, attributes: Attributes) -> None:
        if self._skipped_depth or name in _SKIPPED:
            self._skipped_depth += 1
        elif name in _PARAGRAPHS:
            self._open_paragraphs.append([])
            self._is_hidden.append(self._is_hidden[-1])
        elif name in ("w:r", "m:r"):
            self._is_hidden.append(self._is_hidden[-1])
        elif name in ("w:vanish", "w:rStyle"):
            if self._path[-2:] in (["w:r", "w:rPr"], ["m:r", "w:rPr"]):  # not a paragraph mark's
                self._set_hidden(name, attributes)
        elif name == "w:pStyle":
            self._set_hidden(name, attributes)
        elif name in _EQUATION_SYMBOLS:
            self._append_text(_EQUATION_SYMBOLS[name])
        elif name in ("m:chr", "m:begChr"):
            self._append_text(_get_attribute(attributes, "val"))
        elif name in _UNREAD_REASONS:
            self.unread_reason = _UNREAD_REASONS[name]
        elif self._path[-1] == "w:r":
            self._open_run_content(name, attributes)
        elif name == "w:body":
            self.has_body = True
        else:
            self._measure_picture(name, attributes)

    def _close_element(self, name: str) -> None:
        if self._skipped_depth:
            self._skipped_depth -= 1
        elif name in _PARAGRAPHS:
            self._open_paragraphs.pop()
            self._is_hidden.pop()
        elif name in ("w:r", "m:r"):
            self._is_hidden.pop()
        elif name in _EQUATION_END_SYMBOLS:
            self._append_text(_EQUATION_END_SYMBOLS[name])

    def _set_hidden(self, name: str, attributes: Attributes) -> None:
        if name == "w:vanish":
            self._is_hidden[-1] = _is_true(attributes)
        else:
            self._is_hidden[-1] |= _get_attribute(attributes, "val") in self._hidden_styles

    def _open_run_content(self, name: str, attributes: Attributes) -> None:
        if name in _RUN_CHARACTERS:
            self._append_text(_RUN_CHARACTERS[name])
        elif name in ("w:drawing", "w:pict"):
            self.has_graphics = True

    def _measure_picture(self, name: str, attributes: Attributes) -> None:
        if name == "extent":
            width, height = (int(attributes.get(axis, 0)) / _EMU_PER_POINT for axis in ("cx", "cy"))
            self._frame_area = width * height / _PAGE_AREA
        elif name == "shape":
            self._frame_area = 1 / _PAGE_AREA
            for size, unit in _VML_SIZE.findall(attributes.get("style", "")):
                self._frame_area *= float(size) * _POINTS_PER_UNIT[unit]
        elif name in ("a:blip", "imagedata") and not self._is_hidden[-1]:
            self.picture_area += self._frame_area
            self.max_picture_area = max(self.max_picture_area, self._frame_area)
            self._frame_area = 0.0  # the pictures of a group share its frame

    def _append_text(self, text: str) -> None:
        if self._is_hidden[-1]:
            return
        paragraph = self._open_paragraphs[-1]
        if not paragraph:
            self._paragraphs.append(paragraph)
        paragraph.append(text)
        self.length += len(text)
        if self.length > self._settings.max_document_bytes:
            raise InvalidRecordError(format_size_error(self._settings))
