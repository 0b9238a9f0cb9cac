"""Takes the present time out of a test's name. With it, the test would seem to vanish from one run to the next."""

import re
import time

PLACEHOLDER = "<now>"
MAX_AGE_SECONDS = 24 * 3600

# Seconds since 1970, or thousandths, millionths or billionths of them.
_EPOCH = re.compile(r"(?<![\d.])(\d{10})(?:\d{3}){0,3}(?:\.\d+)?(?!\d)")
# As in ISO 8601, and as JavaScript prints a date.
_DATE = re.compile(r"(?:\w{3} \w{3} \d\d )?(\d{4})(?:-\d\d-\d\d)?[T _]\d\d:\d\d:\d\d(?:\.\d+)?")


def without_present_time(name: str) -> str:
    """A fixed time of today or this year goes too, which at worst gives two tests one name."""
    now = time.time()

    def epoch(found: re.Match[str]) -> str:
        return PLACEHOLDER if abs(int(found[1]) - now) < MAX_AGE_SECONDS else found[0]

    def date(found: re.Match[str]) -> str:
        return PLACEHOLDER if int(found[1]) == time.gmtime(now).tm_year else found[0]

    return _DATE.sub(date, _EPOCH.sub(epoch, name))
