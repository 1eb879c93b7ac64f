"""What the commands say: progress, warnings and errors, a line each."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import click

from .._support.log import logger

_NOTES, _ABOUT = "scmeth_ad.notes", "scmeth_ad.about"


def say(message: str) -> None:
    """Tell the user how far the work is."""
    click.echo(message, err=True)


def note(message: str) -> None:
    """Tell the user something that the report should repeat."""
    if context := click.get_current_context().meta.get(_ABOUT):
        message = f"In the context {context} alone: {message}"
    say(f"Note: {message}")
    notes().append(message)


def notes() -> list[str]:
    """The command's notes so far."""
    return click.get_current_context().meta.setdefault(_NOTES, [])


@contextmanager
def about(context: str | None) -> Iterator[None]:
    """Notes meanwhile say which of several contexts they speak of."""
    meta = click.get_current_context().meta
    meta[_ABOUT] = context
    try:
        yield
    finally:
        del meta[_ABOUT]


@contextmanager
def kept_from_the_report() -> Iterator[None]:
    """For work on the user's files, whose warnings quote paths and values. The report only counts those."""
    first = len(notes())
    yield
    if n_private := len(notes()) - first:
        notes()[first:] = [f"Warnings about the input files, shown only in the terminal: {n_private:,}."]


def plain_messages(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's warnings, and errors that are the user's to mend, without Python's trappings."""

    @wraps(command)
    def guarded(**options: Any) -> None:
        context = click.get_current_context()

        def show(message: Warning | str, *_: Any, **__: Any) -> None:
            with context.scope(cleanup=False):  # the warning may come from another thread
                note(in_command_words(str(message)))

        handler = logging.Handler(logging.WARNING)
        handler.emit = lambda record: show(record.getMessage())  # type: ignore[method-assign]
        logger.addHandler(handler)
        context.call_on_close(lambda: logger.removeHandler(handler))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # other libraries' deprecations are nothing that users can act on
            warnings.filterwarnings("always", category=UserWarning, module="scmeth_ad|click")
            warnings.showwarning = show
            try:
                command(**options)
            except (ValueError, KeyError, OSError) as error:
                message = str(error.args[0]) if isinstance(error, KeyError) else str(error)
                raise click.ClickException(in_command_words(message)) from error

    return guarded


def in_command_words(message: str) -> str:
    """A message on one line, with `min_sites=5` spelled `--min-sites 5` if the command has that option."""
    flags = {flag for parameter in click.get_current_context().command.params for flag in parameter.opts}

    def spell(match: re.Match[str]) -> str:
        flag = f"--{match[1].replace('_', '-')}"
        return f"{flag} {match[2]}".rstrip() if flag in flags else match[0]

    return re.sub(r"(?<![\w/])(\w+)=('[^']*'|\w*)", spell, " ".join(message.split()))
