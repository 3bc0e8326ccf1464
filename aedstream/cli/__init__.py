"""The command line. Each command is a module that imports its machinery only when it runs."""

import errno
import io
import logging
import os
import sys

import click

from ..errors import AedstreamError
from ..sinks.terminal import printable
from . import (
    bench,
    compile,
    demo,
    detect,
    devices,
    evaluate,
    info,
    keys,
    listen,
    record,
    subscribe,
    train,
)

_COMMANDS = (
    bench, compile, demo, detect, devices, evaluate, info, keys, listen, record, subscribe, train,
)  # fmt: skip


@click.group(
    commands=[module.command for module in _COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="aedstream")
def group() -> None:
    """Tell other programs which sound happened, and when it began and ended."""
    # A failure to write must come while it can still be reported.
    click.get_current_context().call_on_close(lambda: print(end="", flush=True))


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """It first wipes any level meter from the line."""
        return "\x1b[K" * sys.stderr.isatty() + f"aedstream: {printable(record.getMessage())}"


def main() -> None:
    """Turn an expected failure into one line and a nonzero exit. A bug keeps its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot spell
    log = logging.getLogger("aedstream")
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        sys.exit(group.main(prog_name="aedstream", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "aedstream"
        log.error("%s See `%s --help`.", error.format_message(), command)
        sys.exit(error.exit_code)
    except AedstreamError as error:
        log.error("%s", error)
        sys.exit(1)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        log.error("%s, so the output is incomplete; free some space", error.strerror)
        # Python would fail again at exit, on what is still buffered.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except click.Abort:
        sys.exit(130)
