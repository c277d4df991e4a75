"""Putting a fitted profile into plain words: what was chosen, a short table, and then its caveats."""

from collections.abc import Sequence
from pathlib import Path

from rich.filesize import decimal

from queryveil.core.terminal import printable
from queryveil.fitting.guards.base import FittedGuard
from queryveil.fitting.report import FitReport
from queryveil.profile import Profile
from queryveil.sampling.recall import Measured
from queryveil.withholding import caveat_on_secrets


def summarise(
    profile: Profile,
    folder: Path,
    fitted: FittedGuard,
    measured: Measured,
    choices: Sequence[str],
    caveats: Sequence[str],
) -> FitReport:
    guard = profile.guard
    table = [f"{label + ':':<8}{text}" for label, text in _table(profile, folder, fitted, measured).items()]
    caveats = [*caveats, *fitted.caveats]
    if profile.alignment.kind != "none":
        caveats.append(
            "Recall is against the aligned vector's top 10, which is not quite the provider's own."
        )
    caveats += [guard.caveat(), "" if guard.bits == 0 else caveat_on_secrets(profile.withholding)]
    blocks = [_lines(*choices, *fitted.choices), table, _lines(*caveats)]
    return FitReport(
        profile.checksum,
        profile.alignment.kind,
        guard.kind,
        guard.bits,
        profile.fetch,
        measured.recall,
        measured.bytes_per_search,
        fitted.rows_reached,
        "\n\n".join(map("\n".join, blocks)),
    )


def _lines(*lines: str) -> list[str]:
    return [printable(line) for line in lines if line]


def _table(profile: Profile, folder: Path, fitted: FittedGuard, measured: Measured) -> dict[str, str]:
    bits, rows = profile.guard.bits, profile.info.rows
    limit = "with no limit in bits" if bits is None else f"at most {bits} bit{'s' * (bits != 1)}"
    pulled = f"{profile.fetch:,} rows" if rows is None or profile.fetch < rows else f"all {rows:,} rows"
    sizes = {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}
    encoder = sum(size for path, size in sizes.items() if path.name.startswith("encoder-"))
    queries = len(profile.canaries.queries)
    return {
        "Sends": f"{fitted.sends}, {limit} (guard: {profile.guard.kind})",
        "Recall": f"{measured.recall:.2f} of the unprotected top 10 is fetched, over {queries} test queries",
        "Pulls": f"{pulled} a search, about {measured.bytes_per_search:,} bytes before the store's encoding",
        "Size": f"{decimal(sum(sizes.values()))} on disk, of which the encoder is {decimal(encoder)}",
    }
