"""What `fit` tells the user when it is done: what was chosen, a short table, and then its caveats."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.filesize import decimal

from queryveil.copy.segments.writing import likely_size
from queryveil.core.terminal import printable
from queryveil.fitting.context import FitContext
from queryveil.fitting.mode import Fitted
from queryveil.models.alignment.report import describe_alignment
from queryveil.pipeline.doubts import field_caveats, unusable_rows
from queryveil.profile import Profile
from queryveil.snapshot.budget import describe_overshoot
from queryveil.stores.detection import dotted
from queryveil.stores.layouts import Layout


@dataclass(frozen=True)
class FitReport:
    """What `fit` chose and measured. `str()` gives it in plain words."""

    checksum: str
    align: str
    guard: str
    bits: int | None  # the most that a search reveals; None where the guard sets no limit
    fetch: int
    recall: float
    bytes_per_search: int
    rows_reached: float | None  # the share of rows that some anchor fetches; None if it is not known
    _summary: str = field(repr=False)
    recall_known: bool = True  # False if `recall` holds only for fit's test queries and the rows it read
    _brief: str = field(default="", repr=False)

    def brief(self) -> str:
        """The few lines that the command prints without `--verbose`."""
        return self._brief

    def __str__(self) -> str:
        return self._summary


def summarise(
    profile: Profile, fitted: Fitted, context: FitContext, layout: Layout | None, notices: Sequence[str]
) -> FitReport:
    """`profile` is `fitted`'s, once it is saved. `notices` are what the user should read even in the brief form."""
    cross_encoder = profile.cross_encoder
    precision = profile.encoder.precision + (
        f", and {cross_encoder.precision} for the cross-encoder" if cross_encoder else ""
    )
    choices = [
        _fields(layout),
        f"Alignment: {profile.alignment.kind}. {describe_alignment(context.fitted, profile.encoder)}",
        f"Precision: {precision}. {context.chosen.reason}".strip(),
        *fitted.choices,
    ]
    table = [_row(label, text) for label, text in (fitted.table | {"Size": _size(profile)}).items()]
    notices = [
        describe_overshoot(context.budget),
        *notices,
        *field_caveats(layout, context.snapshot),
        unusable_rows(context.reading),
        *fitted.notices,
    ]
    if profile.store.version_field and context.reading.listed_rows is None:
        notices.append("This store cannot list its rows' --version-field, so each sync will read every row.")
    caveats = [*notices, *fitted.caveats, "" if profile.holds_rows else _instead(profile, context)]
    if profile.alignment.kind not in ("none", "resize"):
        aligned = "Recall is against the aligned vector's top 10, which is not quite the provider's own."
        caveats.insert(len(notices), aligned)
    blocks = [_lines(*choices), [*table, _row("Read", _read(context))], _lines(*caveats)]
    return FitReport(
        profile.checksum,
        profile.alignment.kind,
        profile.protection,
        fitted.bits,
        profile.fetch,
        profile.recall,
        fitted.bytes_per_search,
        fitted.rows_reached,
        "\n\n".join(map("\n".join, blocks)),
        fitted.recall_known,
        "\n".join([*table, *_lines(*notices)]),
    )


def _row(label: str, text: str) -> str:
    return f"{label + ':':<7} {text}"


def _lines(*lines: str) -> list[str]:
    return [printable(line) for line in lines if line]


def _fields(layout: Layout | None) -> str:
    if layout is None:
        return ""
    metadata = f"{layout.metadata} and any other fields" if layout.metadata else "the other fields"
    vector = layout.vector or "the only one"
    parts = {"text": dotted(layout.text.path), "vector": vector, "metadata": metadata, "id": layout.id}
    return f"Fields: {'; '.join(f'{part} = {field}' for part, field in parts.items())}."


def _size(profile: Profile) -> str:
    assert profile.folder is not None
    sizes = {path: path.stat().st_size for path in profile.folder.rglob("*") if path.is_file()}
    encoder = sum(size for path, size in sizes.items() if path.name.startswith("encoder-"))
    return f"{decimal(sum(sizes.values()))} on disk, of which the encoder is {decimal(encoder)}"


def _read(context: FitContext) -> str:
    """How much was read, and what the whole fit cost."""
    snapshot, budget = context.snapshot, context.budget
    if snapshot.complete:
        rows = f"all {len(snapshot):,} rows"
    elif snapshot.sampled:
        rows = f"a sample of {len(snapshot):,} rows"
    elif snapshot.coverage is None:
        rows = f"{len(snapshot):,} rows (how many more there are is not known)"
    else:
        rows = (
            f"{len(snapshot):,} rows ({'' if context.info.rows else 'an estimated '}"
            f"{snapshot.coverage:.1%} of them all)"
        )
    return f"{rows}; fit asked for {decimal(budget.bytes)} in {budget.requests:,} requests at most"


def _instead(profile: Profile, context: FitContext) -> str:
    """Whoever may copy the store should know that they need reveal nothing."""
    size = decimal(likely_size(context.snapshot, profile.info.rows or len(context.snapshot)))
    about = "about" if profile.info.rows else "at least"
    return f"If you may copy this store, --keep all takes {about} {size}, and a search then sends nothing."
