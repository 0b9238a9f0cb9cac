"""A range of ports for each worker, so that browsers and dev servers do not collide on the host."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

PORT_VARIABLES = ("CODEX_WORKER_PORT", "CODEX_WORKER_LAST_PORT")

# Below the ports that Linux and macOS hand out by themselves.
_RANGES = range(21_000, 32_000, 20)


@contextmanager
def own_ports() -> Iterator[dict[str, str]]:
    """The variables that name a free range. Holding the port before it claims it, against other runs too."""
    for claim in _RANGES:
        with socket.socket() as holder:
            try:
                holder.bind(("127.0.0.1", claim))
            except OSError:
                continue
            yield dict(zip(PORT_VARIABLES, (str(claim + 1), str(claim + _RANGES.step - 1)), strict=True))
            return
    yield {}
