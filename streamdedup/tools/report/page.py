"""Renders the data, styles and scripts as one HTML page that can load and run nothing else."""

import base64
import hashlib
from importlib.resources import files
from string import Template

import msgspec

_STYLES = ("page.css", "lists.css", "detail.css", "text.css", "fields.css", "media.css")
_SCRIPTS = (
    "dom.js", "data.js", "search.js", "address.js", "histogram.js", "segments.js", "text.js",
    "fields.js", "pair.js", "document.js", "lists.js", "main.js",
)  # fmt: skip


def render_page(data: dict[str, object]) -> bytes:
    style, script = ("\n".join(map(_read_asset, names)) for names in (_STYLES, _SCRIPTS))
    policy = (
        f"default-src 'none'; style-src {_format_csp_hash(style)}; "
        f"script-src {_format_csp_hash(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # With every "<" escaped, no document text can close the script element that holds the data.
    data_json = msgspec.json.encode(data).replace(b"<", rb"\u003c").decode()
    template = Template(_read_asset("page.html"))
    return template.substitute(policy=policy, style=style, script=script, data=data_json).encode()


def _read_asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")


def _format_csp_hash(source: str) -> str:
    """Return the Content Security Policy expression that allows the inline `source`."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
