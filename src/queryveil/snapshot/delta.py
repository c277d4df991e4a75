"""What a reading changes in the rows that a copy holds. This is where a row is judged to be gone from the store.

A row is removed only on evidence. That a reading did not meet it is none, since a scan can end early without an
error, and a crawl can pass a row by.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import cycle, islice
from typing import Protocol

from queryveil.core.progress import track
from queryveil.errors import StoreError
from queryveil.snapshot.capacity import search_with_backoff
from queryveil.snapshot.drift import ModelTest
from queryveil.snapshot.lookup import FEW_ROWS, look_up, request_for
from queryveil.snapshot.manifest import metadata_texts
from queryveil.snapshot.reading import BY_ID, Batch, Reading, ShortReading
from queryveil.types import Rows

OVERLAP = (
    "the store's scan gives some rows twice, and fewer different rows than the store counts: make it sort its "
    "pages by id, or delete the duplicates"
)
_LOOKED_FOR, _CONTROLS = 100, 5  # after so many missing rows, so many that are known to be there


class CopyRows(Protocol):
    """The rows of a copy."""

    def row_hashes(self) -> Sequence[tuple[str, int]]:
        """Every row's id and row hash."""

    def take(self, positions: Sequence[int]) -> Rows:
        """By their places in that list, with vectors that are in the store's space."""


def refuse_mass_removal(removed: int, held: int, force: bool) -> None:
    """A store that is being reloaded, or whose access rules have changed, shows few rows and no error."""
    if 2 * removed > held and not force:
        raise StoreError(
            f"the store no longer shows {removed:,} of the profile's {held:,} rows, so nothing was changed: "
            "if they are meant to go, pass --force"
        )


class Delta:
    """Go through `new_rows` to its end before reading `outdated`. Until that end, it may refuse the reading.

    `batches` come from `reading`. Rows whose hashes are `known` are not new. `force` allows a mass removal.
    """

    def __init__(
        self,
        reading: Reading,
        batches: Iterable[Batch],
        held: CopyRows | None = None,
        known: Container[int] = (),
        *,
        model: ModelTest | None = None,
        force: bool = False,
    ) -> None:
        self.reading, self._batches, self._held, self._known = reading, batches, held, known
        self._model, self._force = model, force
        self._listed = () if held is None else held.row_hashes()
        self._blank: set[str] = set()  # the ids of the new rows that have no text
        self.outdated: set[int] = set()  # the hashes of the held rows that were changed or removed
        self.unconfirmed: list[int] = []  # the places of those that were neither met nor shown to be gone

    def new_rows(self) -> Iterator[Batch]:
        """Raises `StoreError` if the reading is short, shows another model, or would remove most of the rows."""
        reading = self.reading
        yield from self._new(self._batches)
        if self._model is not None:
            self._model.refuse_another(reading.present)
        if reading.complete or not reading.present:
            self._refuse_mass_removal()
        if reading.complete:
            self._confirm(self._missing())
        else:
            yield from self._new(self._look_for(self._missing()))
            self._refuse_mass_removal()
        spared = set(self.unconfirmed)
        if self._held is not None and spared:  # a copy that is written anew must not lose them either
            kept = Batch(self._held.take(self.unconfirmed), [self._listed[at][1] for at in self.unconfirmed])
            yield from self._new([kept])
        self.outdated = {
            row_hash
            for at, (_, row_hash) in enumerate(self._listed)
            if row_hash not in reading.present and at not in spared
        }

    def _new(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if (new := batch.without(self._known)).hashes:
                texts = zip(new.rows.ids, new.rows.texts, strict=True)
                self._blank.update(id_ for id_, text in texts if not text.strip())
                yield new

    def _missing(self) -> list[int]:
        """The places of the held rows that were not met, in any version."""
        return self._lacking(self.reading.unusable)

    def _lacking(self, other_ids: Sequence[str]) -> list[int]:
        present = self.reading.present
        unmet = [at for at, (_, row_hash) in enumerate(self._listed) if row_hash not in present]
        if not unmet:
            return []
        lack = Counter(id_ for id_, _ in self._listed) - Counter([*present.values(), *other_ids])
        return [at for at in unmet if self._listed[at][0] in lack]

    def _refuse_mass_removal(self) -> None:
        """A row that has lost its vector leaves the copy too, and one that has lost its text is as good as gone."""
        listed, present, held = self._listed, self.reading.present, self._held
        unmet = Counter(listed[at][0] for at in set(self._lacking([])).difference(self.unconfirmed))
        # Of the unmet rows that share an id, some may only have been edited.
        leaving = (
            (unmet & (Counter(id_ for id_, _ in listed) - Counter(present.values()))).total() if unmet else 0
        )
        blanked = [
            at
            for at, (id_, row_hash) in enumerate(listed)
            if id_ in self._blank and id_ not in unmet and row_hash not in present
        ]
        if held is not None and 2 * (leaving + len(blanked)) > len(listed) and not self._force:
            leaving += sum(bool(held.take([at]).texts[0].strip()) for at in blanked)
        refuse_mass_removal(leaving, len(listed), self._force)

    def _confirm(self, missing: list[int]) -> None:
        """After a reading that seemed complete, ask the store in another way. Raises if a missing row is there."""
        reading, held = self.reading, self._held
        if not missing or held is None:
            return
        ids = list(dict.fromkeys(self._listed[at][0] for at in missing))
        met = Counter([*reading.present.values(), *reading.unusable])
        replies: Iterable[Rows] | None = self._get(ids)
        if replies is None:
            if reading.counted or self._searched_for(held, missing, met):
                return
            if reading.overlapped and not self._force:
                raise StoreError(
                    f"{OVERLAP}. Nothing was changed; --force removes the rows that the scan did not give"
                )
            replies = reading.backend.scan() or ()
        wanted, seen = set(ids), set[tuple[str, str, str]]()
        for rows in replies:
            seen.update(row for row in _contents(rows) if row[0] in wanted)
        if Counter(id_ for id_, _, _ in seen) - met:
            raise ShortReading("asked again, it has rows that it left out")

    def _get(self, ids: list[str]) -> list[Rows] | None:
        """None if the store has no look-up by id, or one that does not even find a row that is there."""
        backend, replies = self.reading.backend, []
        for start in range(0, len(ids), BY_ID):
            if (rows := backend.get(ids[start : start + BY_ID])) is None:
                return None
            replies.append(rows)
        control = [self._listed[at][0] for at in islice(self._unchanged(), 1)]
        return replies if any(replies) or not control or backend.get(control) else None

    def _searched_for(self, held: CopyRows, missing: list[int], met: Counter[str]) -> bool:
        """Whether searches by the missing rows' own vectors show them to be gone.

        They do only if the same way of searching finds a row that is there, and no row shares a missing id.
        """
        backend, info = self.reading.backend, self.reading.info
        limit = min(FEW_ROWS, info.max_rows or FEW_ROWS)

        def found(at: int) -> list[str]:
            payload = request_for(held.take([at]), info) if backend.searchable else None
            ids = [] if payload is None else search_with_backoff(backend, payload, limit).ids
            if any(id_ not in met for id_ in ids):
                raise ShortReading("a search finds rows that it left out")
            return ids

        controls = list(islice(self._unchanged(), _CONTROLS))
        works = any(self._listed[at][0] in found(at) for at in controls)
        answers = [bool(found(at)) for at in track(missing, "Looking for the missing rows")]
        return works and all(answers) and not any(self._listed[at][0] in met for at in missing)

    def _unchanged(self) -> Iterator[int]:
        return (at for at, (_, row_hash) in enumerate(self._listed) if row_hash in self.reading.present)

    def _look_for(self, missing: list[int]) -> Iterator[Batch]:
        """After a crawl or a cut scan, ask for each row that it did not meet, and take in what turns up."""
        reading, held = self.reading, self._held
        if not missing or held is None:
            return
        if (replies := self._get(list(dict.fromkeys(self._listed[at][0] for at in missing)))) is not None:
            yield from reading.take_in(replies)
            return
        met, longest = reading.ids(), 0 if reading.crawl is None else reading.crawl.longest
        limit = min(reading.info.max_rows or _LOOKED_FOR, longest or FEW_ROWS)
        controls = cycle(list(self._unchanged()))
        for start in track(range(0, len(missing), _LOOKED_FOR), "Looking for the rows that were not met"):
            any_gone = False
            for at in missing[start : start + _LOOKED_FOR]:
                if self._listed[at][0] in met:
                    continue
                reply, gone = look_up(reading.backend, reading.info, held.take([at]), limit)
                yield from reading.take_in(
                    [reply.take(i for i, id_ in enumerate(reply.ids) if id_ not in met)]
                )
                met.update(reply.ids)
                any_gone |= gone
                self.unconfirmed += [] if gone else [at]
            for at in islice(controls, _CONTROLS * any_gone):
                if look_up(reading.backend, reading.info, held.take([at]), limit)[1]:
                    raise ShortReading("a search no longer finds rows that it has just given")
        self.unconfirmed = [at for at in self.unconfirmed if self._listed[at][0] not in met]


def _contents(rows: Rows) -> Iterator[tuple[str, str, str]]:
    return zip(rows.ids, rows.texts, metadata_texts(rows), strict=True)
