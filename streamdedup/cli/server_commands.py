"""The command that serves HTTP."""

from importlib.util import find_spec

import click

from streamdedup.cli import terminal
from streamdedup.cli.options import add_setting_options
from streamdedup.core.errors import StreamdedupError
from streamdedup.settings import ENGINE_GROUPS, Settings
from streamdedup.settings.server import WebSettings

commands = click.Group()


@commands.command("serve")
@add_setting_options(WebSettings, *ENGINE_GROUPS)
def serve_http(settings: Settings) -> None:
    """Add, check and forget documents over HTTP.

    On the workers' Redis it shares their state and order. /openapi.json describes the requests.
    SIGTERM or Ctrl-C stops it cleanly.
    """
    if not all(map(find_spec, ("starlette", "uvicorn"))):
        raise StreamdedupError(
            "serve needs Starlette and uvicorn: pip install 'streamdedup[serve]'"
        )
    terminal.configure_logging(with_time=True)
    from streamdedup.server import server

    server.run_server(settings)
