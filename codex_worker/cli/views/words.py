"""Numbers and states, as every view words them."""

import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from codex_worker.text import one_line
from codex_worker.values import Pause, PauseCause, Reason, State, Usage, UsageWindow

MAX_ID_WIDTH = 16
AWAITED: dict[PauseCause, str] = {
    "model": "the model",
    "reviewer": "the reviewer",
    "gates": "a service that the gates need",
    "checkout": "your checkout",
    "signing": "a commit to be signed",
}


def standing(state: State, reason: Reason | None, detail: str = "") -> str:
    """Such as `failed (gate_failed): test failed`."""
    return state + (f" ({reason})" if reason else "") + (f": {one_line(detail, 500)}" if detail else "")


def waiting(pause: Pause, now: float) -> str:
    """Such as `waiting for the model until 04:30`. The pause's own words are left out, as they are not trusted."""
    awaited = f"waiting for {AWAITED[pause.cause]}"
    if pause.resets_at and now < pause.resets_at <= pause.gives_up:
        return f"{awaited} until {moment(pause.resets_at, now)}"
    return f"{awaited} (next try at {moment(pause.next_try, now)}, gives up at {moment(pause.gives_up, now)})"


def window_spent(window: UsageWindow, now: float) -> str:
    """Such as `62% of the usage window is spent; it resets at 04:30`."""
    spent = f"{window.used_percent:.0f}% of the usage window is spent"
    return f"{spent}; it resets at {moment(window.resets_at, now)}" if window.resets_at else spent


def cause(reason: Reason | None, detail: str) -> str:
    """Such as `gate_failed: test failed`."""
    return ": ".join(part for part in (reason, one_line(detail, 500)) if part)


def tally(states: Iterable[State]) -> str:
    """Such as `1 working, 3 done`."""
    counts = Counter(states)
    return ", ".join(f"{counts[s]} {'in review' if s == 'review' else s}" for s in get_args(State) if counts[s])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def names(ids: Sequence[str], most: int = 5, width: int = 40) -> str:
    shown = ", ".join(one_line(name, width) for name in ids[:most])
    return shown + (f" and {len(ids) - most} more" if ids[most:] else "")


def long_names(items: Sequence[str]) -> str:
    """The first few names of tests or files."""
    return names(items, most=3, width=120)


def gist(text: str, limit: int) -> str:
    """Both ends of `text` on one line. A long command tends to get to the point last."""
    ends = text if len(text) <= limit * 16 else f"{text[: limit * 8]}\n…\n{text[-limit * 8 :]}"
    line, half = one_line(ends, len(ends)), (limit - 3) // 2
    return line if len(line) <= limit else f"{line[:half]} … {line[len(line) - half :]}"


def cells(text: str) -> int:
    """How wide `text` is on a terminal, where a Japanese character takes two cells. rich is too slow to import."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text if not unicodedata.combining(c))


def padded(text: str, width: int) -> str:
    return text + " " * (width - cells(text))


def tokens(count: int) -> str:
    """In at most five characters: `950`, `12.6k`, `340k`, `1.2M`."""
    if count < 1000:
        return str(count)
    size, unit = next(((count / n, u) for n, u in ((1e3, "k"), (1e6, "M")) if count < n * 999.5), (count / 1e9, "G"))
    return f"{size:.{int(size < 99.95)}f}{unit}"


def cost(usage: Usage) -> str:
    if not usage.total:
        return "no tokens"
    return f"{usage.total:,} tokens ({usage.input:,} in, of which {usage.cached:,} cached; {usage.output:,} out)"


def duration(seconds: float) -> str:
    """`8s`, `4m08s` or `2h04m`."""
    minutes, seconds = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def exact_duration(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 60 else duration(seconds)


def clock(when: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(when))


def moment(when: float, now: float) -> str:
    """A time to come, as exactly as its distance calls for: `04:30:15`, `04:30` or `Jan 09 04:30`."""
    if when - now < 600:
        return clock(when)
    return time.strftime("%H:%M" if when - now < 20 * 3600 else "%b %d %H:%M", time.localtime(when))
