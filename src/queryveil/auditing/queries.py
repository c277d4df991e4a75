"""Reading the audited queries as they were asked: in order, with any secrets, session and time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from math import isfinite
from pathlib import Path
from typing import Any, TypeAlias

from queryveil.core.limits import check_query
from queryveil.errors import InputError
from queryveil.ingest.records import Record
from queryveil.ingest.texts import QUERY_FIELDS, read_queries, secrets_of
from queryveil.live.withholding import secrets_for_each

MAX_QUERIES, MAX_SEARCHES = 5_000, 20_000
SESSION_FIELDS = ("session", "about", "user")

AuditedQueries: TypeAlias = str | Path | Sequence[str | Mapping[str, Any]]


@dataclass(frozen=True, repr=False)  # no repr: a traceback that shows locals must not show these
class AskedQuery:
    text: str
    secrets: Sequence[str] = ()
    session: str = ""
    about: str = ""  # the person or number that it is known to concern
    time: float | None = None  # in seconds


def read_asked(queries: AuditedQueries) -> list[AskedQuery]:
    """In order of time, if they have times. Raises `InputError`."""
    if isinstance(queries, str | Path):
        asked = read_queries(queries)
        entries = list(zip(asked.texts, asked.records, strict=True))
    else:
        entries = [_entry(query, number) for number, query in enumerate(queries, 1)]
    if not 0 < (distinct := len({text for text, _ in entries})) <= MAX_QUERIES:
        raise InputError(f"an audit takes 1 to {MAX_QUERIES:,} different queries, not {distinct:,}")
    if len(entries) > MAX_SEARCHES and any(record.fields for _, record in entries):
        raise InputError(f"an audit replays at most {MAX_SEARCHES:,} searches, not {len(entries):,}")
    searches = []
    for number, (text, record) in enumerate(entries, 1):
        check_query(text, f"query {number}")
        (secrets,) = secrets_for_each(secrets_of(record), 1)
        fields = {key.strip().casefold(): value for key, value in record.fields.items()}
        labels = [str(fields[name]).strip() for name in SESSION_FIELDS if fields.get(name) not in (None, "")]
        session = labels[0] if labels else ""
        time = _seconds(fields.get("time"), record) if session else None
        role = session.islower() and " " not in session  # such as "nurse", which names no one
        searches.append(
            AskedQuery(text, secrets, session, str(fields.get("about") or ("" if role else session)), time)
        )
    if any(search.time is not None for search in searches):
        if untimed := [record for s, (_, record) in zip(searches, entries, strict=True) if s.time is None]:
            raise untimed[0].error("lacks a 'time' or a 'session', which the others have")
        searches.sort(key=lambda search: search.time or 0)
    return searches


def _entry(query: object, number: int) -> tuple[str, Record]:
    if not isinstance(query, str | Mapping):
        raise InputError("an audit takes texts, or mappings with a 'text', not vectors or other objects")
    record = Record("the queries", f"item {number}", {} if isinstance(query, str) else dict(query))
    return query if isinstance(query, str) else record.pop_required(QUERY_FIELDS), record


def _seconds(value: Any, record: Record) -> float | None:
    if value in (None, ""):
        return None
    try:
        if isfinite(seconds := float(value)):
            return seconds
    except (TypeError, ValueError, OverflowError):
        pass
    try:
        return parse_time(str(value)).timestamp()
    except (ValueError, OverflowError):
        raise record.error("'time' must be in seconds, or like 2025-03-01T09:30:00") from None


def parse_time(text: str) -> datetime:
    """In UTC, which a time with no zone is taken to be."""
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
