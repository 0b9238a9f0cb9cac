"""Ctrl-C, SIGTERM and a closed terminal all end a command the same way: by cancelling it, so that it saves its work."""

import os
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from codex_worker.concurrency import background
from codex_worker.errors import Interrupted

T = TypeVar("T")


def until_signalled(job: Callable[[], Awaitable[T]]) -> T:
    # Under nohup, SIGHUP stays ignored.
    hangup = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN else []

    async def main() -> T:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup) as signals:
            scope = anyio.CancelScope()

            async def cancel_on_signal() -> None:
                await anext(signals)
                scope.cancel()
                await anext(signals)
                os._exit(Interrupted.exit_status)  # as safe as `kill -9`: the next run saves the work

            async with background(cancel_on_signal):
                with scope:
                    return await job()
        raise Interrupted

    return anyio.run(main)
