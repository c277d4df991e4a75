"""Making other people's text safe to print."""

import re

# C0 and C1 controls start escape sequences; the bidirectional overrides reorder what follows them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would act on."""
    return _UNSAFE.sub("\ufffd", " ".join(text.split()))
