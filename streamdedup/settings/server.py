"""Settings of the HTTP service."""

from dataclasses import dataclass
from typing import Annotated

from streamdedup.settings.declaration import declare_setting


@dataclass(frozen=True, kw_only=True, repr=False)
class WebSettings:
    host: Annotated[str, declare_setting(
        "Address on which to serve HTTP. A non-loopback address requires a token.", min_length=1
    )] = "127.0.0.1"  # fmt: skip
    port: Annotated[int, declare_setting(
        "Port on which to serve HTTP; 0 selects a free port.", ge=0, le=65535
    )] = 8080  # fmt: skip
    token: Annotated[str, declare_setting(
        "Bearer token that requests must carry: printable ASCII with no spaces. Other users can "
        "see a flag, so prefer STREAMDEDUP_TOKEN.", secret=True, pattern=r"^[!-~]*\Z",
    )] = ""  # fmt: skip
    max_request_bytes: Annotated[int, declare_setting(
        "Maximum size of an HTTP request body, in bytes. Larger requests are rejected.", ge=1
    )] = 32 << 20  # fmt: skip
