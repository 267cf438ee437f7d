"""The `streamdedup` command. Subcommands import lazily, so that `--help` is fast."""

import gc
import os
import signal
import sys

import click

from streamdedup.cli import (
    file_commands,
    join_commands,
    kafka_commands,
    report_commands,
    server_commands,
    state_commands,
)
from streamdedup.cli.terminal import configure_logging, print_message
from streamdedup.core.errors import SettingError, StreamdedupError

_EXIT_FAILURE, _EXIT_USAGE, _EXIT_INTERRUPTED = 1, 2, 130
_COMMAND_MODULES = (
    file_commands, join_commands, kafka_commands, report_commands, state_commands, server_commands,
)  # fmt: skip


@click.group(
    "streamdedup",
    cls=click.CommandCollection,
    sources=[module.commands for module in _COMMAND_MODULES],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="streamdedup")
def streamdedup() -> None:
    """Find near-duplicate documents and tag them, in files or on Kafka."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up, as after Ctrl-C
    # A batch's many objects are all freed at its end, so frequent cycle collection is wasted.
    gc.set_threshold(100_000)
    sys.setswitchinterval(0.001)  # how long a thread may wait to start its next kernel
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its spinning threads are never used
    status = run_cli()
    gc.freeze()  # avoids traversing all of Numba's objects at exit
    sys.exit(status)


def run_cli() -> int:
    """Run the command and return its exit status. Each expected error is printed as one line."""
    configure_logging(with_time=False)
    try:
        return streamdedup.main(prog_name="streamdedup", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return _EXIT_USAGE
    except click.ClickException as error:
        print_message(f"streamdedup: {error.format_message()} See --help.")
        return _EXIT_USAGE
    except click.Abort:
        print_message("streamdedup: interrupted")
        return _EXIT_INTERRUPTED
    except StreamdedupError as error:
        print_message(f"streamdedup: {error}")
        return _EXIT_USAGE if isinstance(error, SettingError) else _EXIT_FAILURE
    except OSError as error:  # standard output is full or closed
        print_message(f"streamdedup: cannot write the output: {error.strerror}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_FAILURE
