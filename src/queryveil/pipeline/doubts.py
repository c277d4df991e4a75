"""Why a profile may give unrelated rows or lose some. `fit` refuses on a doubt, and only reports a caveat."""

from contextlib import closing
from dataclasses import replace

from queryveil.core.filters.conditions import parse
from queryveil.core.filters.matching import Fields
from queryveil.core.filters.schema import Schema, check_where, tests_in
from queryveil.errors import InputError, StoreError
from queryveil.fitting.access import connect
from queryveil.fitting.context import FitContext
from queryveil.fitting.settings import FitSettings
from queryveil.snapshot import Snapshot
from queryveil.snapshot.budget import Budget, Metered
from queryveil.snapshot.delta import OVERLAP
from queryveil.snapshot.drift import ModelTest, OwnModel
from queryveil.snapshot.manifest import row_hashes
from queryveil.snapshot.reading import Batch, Reading
from queryveil.stores.detection import are_labels, dotted, listed
from queryveil.stores.faults import error_class
from queryveil.stores.layouts import MADE_ID, Layout
from queryveil.stores.pushdown import allowed_values
from queryveil.types import Rows

_JUDGED = 1000  # rows


class Doubts:
    """Each is a refusal, unless `--force` was given."""

    def __init__(self, force: bool) -> None:
        self._force, self.accepted = force, list[str]()

    def add(self, *doubts: str) -> None:
        for doubt in filter(None, doubts):
            sentence = doubt if doubt.endswith("?") else f"{doubt}."
            if not self._force:
                raise InputError(f"{sentence} Nothing was written; --force goes ahead in spite of this")
            self.accepted.append(f"WARNING: {sentence}")


def field_doubts(layout: Layout | None, rows: Rows, reading: Reading) -> list[str]:
    """Why a profile of these rows may give unrelated rows or lose some, each with its remedy."""
    doubts = []
    texts = [text for text in rows.texts[:: max(1, len(rows) // _JUDGED)] if text.strip()]
    if layout is not None and are_labels(texts):
        field = repr(dotted(layout.text.path))
        doubts.append(
            f"{field} holds what look like labels, and not passages: name the right field with --text-field"
        )
    if repeated := reading.repeated_ids():
        doubts.append(
            f"several rows share an id ({listed(repeated, 3)}), so a hit's id does not name one row, and a search "
            "of the store may drop the others: give each row an id of its own"
        )
    return doubts + [OVERLAP] * reading.overlapped


def filter_doubt(settings: FitSettings, rows: Rows, namespace: str | None, budget: Budget) -> str:
    """A misspelt `$ne` keeps the very rows that it was meant to leave out. `rows` passed the filter."""
    if (condition := parse(settings.filter)) is None or not len(rows):
        return ""
    schema = Schema([(Fields.of(rows.metadata), None)])
    try:
        check_where(condition, schema)
    except InputError as error:
        return str(error)
    for path in dict.fromkeys(test.path for test, negated in tests_in(condition) if negated):
        if schema.kinds(path) is None and not _is_in_the_store(path, settings, namespace, budget):
            return (
                f'the filter leaves rows out by the field "{path}", which no row was seen to have: check its '
                "spelling"
            )
    return ""


def _is_in_the_store(path: str, settings: FitSettings, namespace: str | None, budget: Budget) -> bool:
    """A field such as `deleted` may be only in the rows that the filter leaves out. Its equalities still hold."""
    equalities = allowed_values(dict(settings.filter or {}), 3)
    having = replace(settings, filter=equalities | {path: {"$exists": True}})
    try:
        with closing(connect(having, namespace, budget.before_send)[1]) as store:
            return any(Metered(store, budget).scan() or ())
    except StoreError as error:
        if error_class(error) is not StoreError:
            raise
        return False


def model_doubt(context: FitContext) -> str:
    """An alignment suits most of the rows, which leaves out any that another model embedded."""
    if (least := context.fitted.least_agreement) is None or context.snapshot.reembedded:
        return ""
    test = ModelTest(Rows.join([]), context.info.metric, OwnModel(context.embedder, least))
    some = context.snapshot.rows.take(range(0, len(context.snapshot), 1 + len(context.snapshot) // _JUDGED))
    test.see(Batch(some, row_hashes(some)))
    if not (drift := test.result()).other_model:
        return ""
    return (
        f"{drift.foreign} of {drift.judged} sampled rows seem to be embedded with another model than the rest, and "
        "would not be found by vector: embed the whole store with one model"
    )


def unusable_rows(reading: Reading) -> str:
    ids = list(dict.fromkeys(reading.unusable))
    return (
        f"Rows with no usable vector or content, which are left out: {len(ids):,} ({listed(ids, 3)})."
        * bool(ids)
    )


def field_caveats(layout: Layout | None, snapshot: Snapshot) -> list[str]:
    """Guesses and odd rows."""
    rows = snapshot.rows
    odd = {
        "Rows with no text": [
            id_ for id_, text in zip(rows.ids, rows.texts, strict=True) if not text.strip()
        ],
    }
    if layout is not None and layout.has_ids:
        odd["Rows with no id, and so named by a digest"] = [
            id_ for id_ in rows.ids if id_.startswith(MADE_ID)
        ]
    among = f"{len(rows):,}" if snapshot.complete else f"a sample of {len(rows):,}"
    caveats = [f"{what}: {len(ids):,} of {among} ({listed(ids, 3)})." for what, ids in odd.items() if ids]
    return caveats if layout is None else [*_guesses(layout), *caveats]


def _guesses(layout: Layout) -> list[str]:
    field, way_out = (
        repr(dotted(layout.text.path)),
        "If the passages are in another field, pass --text-field.",
    )
    guesses = []
    if layout.filter_refusal is not None:
        guesses.append(
            f"The server refused the filter ({layout.filter_refusal}), so it is applied on this machine."
        )
    if layout.text.rivals:
        guesses.append(
            f"The text is taken from {field}, but could be in {listed(layout.text.rivals)}. {way_out}"
        )
    elif layout.text.guessed:
        guesses.append(f"The text is taken from {field}, since it reads like passages. {way_out}")
    if layout.left_out:
        guesses.append(f"Binary fields are left out of the metadata: {listed(layout.left_out)}.")
    return guesses
