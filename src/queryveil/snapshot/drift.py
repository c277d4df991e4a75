"""The one test for rows embedded with another model. `fit`, `sync`, `check` and `index` use it.

It has two kinds of evidence. *Canaries* are rows whose earlier vectors are known: under another model they keep
their content and move. And a new row's vector should agree with what the profile's own model makes of its text.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

import numpy as np

from queryveil.core.similarity import unit
from queryveil.errors import StoreError
from queryveil.snapshot.manifest import metadata_texts
from queryveil.snapshot.reading import Batch
from queryveil.types import Embedder, Matrix, Metric, Rows, Vector

_MOVED = 0.1  # of a vector's length: a copy's codes are out by 0.04, and a cosine of 0.95 is 0.3
_FEWEST_MOVED, _SHARE_MOVED = 5, 0.05  # a few rows have a wrong vector mended in any living store
_JUDGED, _FEWEST_FOREIGN = 48, 8  # new rows
_OWN_MODEL = 0.97  # an agreement that only the profile's own model reaches
_FEWEST_TO_CENTRE = 10
_BETTER, _WORSE = 0.05, -0.02  # changes of agreement
_UNRELATED = 0.3  # a cosine that no change of an embedded title or tag brings a row's vector down to


@dataclass(frozen=True)
class Drift:
    compared: int  # canaries that were seen again
    moved: int
    judged: int  # rows that were embedded here
    foreign: int
    other_model: bool

    def __str__(self) -> str:
        if self.moved:
            return f"{self.moved} of {self.compared} canary rows have moved"
        return f"{self.foreign} of {self.judged} sampled rows have vectors that do not fit their text"


class OtherModel(StoreError):
    def __init__(self, how: object) -> None:
        super().__init__(
            f"the store's rows have been embedded with another model ({how}), so nothing was changed: run "
            "`queryveil fit` again once they all have"
        )
        self.how = str(how)


@dataclass(frozen=True)
class OwnModel:
    """The profile's way from a text into the store's space, and the cosine that a row's vector should reach."""

    embedder: Embedder
    least_agreement: float


class ModelTest:
    """Show it the store's rows with `see`, and then ask for its `result`.

    Canaries are found again by their text, whatever their ids. Some stores embed metadata too, so one whose
    metadata has changed must move far. Those whose texts were not kept (all "") are found by id, and since an edit
    moves such a row too, most of them must move. Rows whose hashes are `known` are not new. `hashes` are the
    canaries' own, and `earlier` gives the vectors that rows with some ids used to have.
    """

    def __init__(
        self,
        canaries: Rows,
        metric: Metric,
        own: OwnModel | None = None,
        *,
        known: Container[int] = (),
        hashes: Sequence[int] = (),
        earlier: Callable[[Sequence[str]], Matrix] | None = None,
    ) -> None:
        self._metric, self._own, self._known, self._hashes, self._earlier = (
            metric,
            own,
            known,
            hashes,
            earlier,
        )
        self._before = self._comparable(
            np.empty((0, 0), np.float32) if canaries.vectors is None else canaries.vectors
        )
        self._by_id = not any(canaries.texts)
        self._canaries, self._metadata = canaries, list(metadata_texts(canaries))
        self._mean_direction = (
            unit(unit(self._before).mean(axis=0)) if len(self._before) >= _FEWEST_TO_CENTRE else None
        )
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(self._names(canaries) if len(self._before) else ()):
            self._places.setdefault(name, []).append(place)
        self._still: set[int] = set()
        self._moved: dict[int, Rows] = {}
        self._new: list[tuple[int, Rows]] = []  # those with the lowest hashes, which are a fair sample

    def see(self, batch: Batch) -> None:
        rows = batch.rows
        if rows.vectors is None:
            return
        if not len(self._before):
            self._before = rows.vectors[:0]
        elif rows.vectors.shape[1] != self._before.shape[1]:
            raise OtherModel(f"{rows.vectors.shape[1]} dimensions, was {self._before.shape[1]}")
        some = rows.take(at for at, name in enumerate(self._names(rows)) if name in self._places)
        assert some.vectors is not None
        for at, (name, metadata, vector) in enumerate(
            zip(self._names(some), metadata_texts(some), self._comparable(some.vectors), strict=True)
        ):
            for place in self._places[name]:
                before = self._before[place : place + 1]
                if _near(vector, before):
                    self._still.add(place)
                elif (
                    self._by_id
                    or metadata == self._metadata[place]
                    or (len(self._places[name]) == 1 and self._cosines(vector[None], before)[0] < _UNRELATED)
                ):
                    self._moved[place] = some.take([at])
        new = sorted(
            (h, at) for at, h in enumerate(batch.hashes) if h not in self._known and rows.texts[at].strip()
        )
        self._new += [(row_hash, rows.take([at])) for row_hash, at in new[:_JUDGED]]
        self._new = sorted(self._new, key=lambda pair: pair[0])[:_JUDGED]

    def result(self, present: Container[int] = ()) -> Drift:
        """`present` are the hashes of the store's rows, among which an unchanged canary may be without being seen."""
        still = self._still.union(place for place, row_hash in enumerate(self._hashes) if row_hash in present)
        moved = [place for place in self._moved if place not in still]
        compared, count = len(still) + len(moved), len(self._before)
        enough = max(
            min(_FEWEST_MOVED, (count + 1) // 2), compared // 2 + 1 if self._by_id else _SHARE_MOVED * count
        )
        if len(moved) >= max(1, min(enough, _FEWEST_FOREIGN)):
            # A vector that has caught up with an edit of its text has moved too, but towards that text.
            agreement, gain = self._after_moving(moved[:_JUDGED])
            if agreement < _OWN_MODEL and gain < (_BETTER if len(moved) >= enough else _WORSE):
                return Drift(compared, len(moved), 0, 0, True)
        judged = self._with_new_vectors()
        foreign = self._foreign(judged)
        if len(judged) / 2 < foreign < _FEWEST_FOREIGN and not self._by_id:
            # Too few to tell by, but earlier syncs may have let in as many again and again.
            places = [place for place, text in enumerate(self._canaries.texts) if text.strip()]
            judged = self._canaries.take(places[:: 1 + len(places) // (_JUDGED + 1)])
            foreign = self._foreign(judged)
        return Drift(compared, len(moved), len(judged), foreign, foreign >= _FEWEST_FOREIGN)

    def refuse_another(self, present: Container[int] = ()) -> None:
        if (drift := self.result(present)).other_model:
            raise OtherModel(drift)

    def _with_new_vectors(self) -> Rows:
        """A row whose text was edited may still have its old vector, which says nothing of a model."""
        new = Rows.join([row for _, row in self._new])
        if new.vectors is None:
            return new
        old = self._before
        if self._earlier is not None:
            old = np.vstack([old, self._comparable(self._earlier(new.ids))])
        vectors = self._comparable(new.vectors)
        return new.take(at for at, vector in enumerate(vectors) if vector.any() and not _near(vector, old))

    def _after_moving(self, places: list[int]) -> tuple[float, float]:
        """The canaries' median agreement with the own model, and what they gained of it by moving."""
        rows = Rows.join([self._moved[place] for place in places])
        if self._own is None or rows.vectors is None:
            return 0, 0
        ours = self._own.embedder.encode(rows.texts, "document")
        now, before = self._cosines(ours, rows.vectors), self._cosines(ours, self._before[places])
        return float(np.median(now)), float(np.median(now - before))

    def _foreign(self, rows: Rows) -> int:
        if self._own is None or rows.vectors is None or not len(rows):
            return 0
        ours = self._own.embedder.encode(rows.texts, "document")
        return int(np.sum(self._cosines(ours, rows.vectors) < self._own.least_agreement))

    def _cosines(self, some: Matrix, others: Matrix) -> Vector:
        """Some models put every text within cosine 0.8 of every other, so the store's mean direction is left out.

        To subtract the mean instead would make any two vectors that lack it look alike.
        """
        if (mean := self._mean_direction) is not None:
            some, others = (each - np.outer(each @ mean, mean) for each in (some, others))
        return np.asarray(np.vecdot(unit(some), unit(others)))

    def _names(self, rows: Rows) -> Sequence[str]:
        return rows.ids if self._by_id else rows.texts

    def _comparable(self, vectors: Matrix) -> Matrix:
        return (
            unit(vectors) if self._metric == "cosine" else vectors
        )  # some stores then keep only the direction


def _near(vector: Vector, others: Matrix) -> bool:
    return bool((np.linalg.norm(others - vector, axis=1) <= _MOVED * np.linalg.norm(others, axis=1)).any())
