"""Printing for a run, which must go on when nobody is reading any more."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def say(text: str) -> None:
    with reader_may_leave():
        print(text, flush=True)


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """After `| head` has had enough, or the terminal has closed, all further output is dropped."""
    try:
        yield
    except OSError:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
