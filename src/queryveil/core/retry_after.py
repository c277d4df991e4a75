"""How long a server that throttles a request asks its client to wait."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz


def retry_after(headers: Mapping[str, object]) -> float | None:
    """Seconds to wait. The standard header holds seconds or a date; OpenAI and Azure add one in ms."""
    given = {name.lower(): str(value) for name, value in headers.items()}
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = given.get(header, "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
            return float(value) * unit
        if date := parsedate_tz(value):
            return max(0.0, mktime_tz(date) - time.time())
    return None
