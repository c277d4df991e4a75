"""Putting a fitted profile into plain words."""

from collections.abc import Sequence

from queryveil.core.terminal import printable
from queryveil.fitting.guards.anchor import Spread
from queryveil.fitting.report import FitReport
from queryveil.guards import AnchorGuard
from queryveil.profile import Profile
from queryveil.sampling.recall import Measured


def summarise(
    profile: Profile, measured: Measured, spread: Spread | None, alignment: str, notes: Sequence[str]
) -> FitReport:
    guard = profile.guard
    bits = guard.bits if isinstance(guard, AnchorGuard) else None
    size = measured.bytes_per_search
    lines = [
        f"Alignment: {profile.alignment.kind}. {alignment}",
        f"Guard: {guard.kind}. "
        + (
            "It sets no limit on the bits a search reveals."
            if bits is None
            else f"A search reveals at most {bits} bits."
        ),
        f"Recall: {measured.recall:.2f}. That share of the unprotected top 10 was among the fetched rows, over "
        f"{len(profile.canaries.queries)} public test queries. They are cut from the store's rows; a query "
        "that the store cannot answer gets less.",
        f"Cost: a search pulls {profile.fetch:,} rows at most, about {size:,} bytes ({size / 1e6:.1f} MB) before "
        "the store's own encoding.",
    ]
    if profile.alignment.kind != "none":
        lines[2] += " Unprotected means the aligned vector here, which is not quite the provider's own."
    if spread and bits:
        lines.append(
            f"Reach: some anchor fetches {spread.reached:.1%} of the rows; no search finds the others."
        )
        lines.append("The narrowest anchors, and so the most telling, stand nearest to:")
        lines += [f"- {' | '.join(titles)}" for titles in spread.narrowest]
    lines += [*filter(None, notes), f"What stays visible: {guard.caveat()}"]
    return FitReport(
        profile.checksum,
        profile.alignment.kind,
        guard.kind,
        bits,
        profile.fetch,
        measured.recall,
        size,
        spread.reached if spread else None,
        "\n".join(map(printable, lines)),
    )
