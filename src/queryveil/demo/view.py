"""The demo's output."""

from collections.abc import Sequence

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from queryveil.copy.folder import CAVEAT
from queryveil.core.terminal import printable
from queryveil.demo.corpus import LABEL
from queryveil.demo.run import BITS, Demo, DemoSearch


def searches(demo: Demo, results: Sequence[DemoSearch]) -> Group:
    report = demo.report
    live, copied = _table("The provider saw\n(titles nearest to it)"), _table("The provider saw")
    plain = _table("The provider saw\n(titles nearest to it)", "Your query\n(its vector is sent)", hits=False)
    for each in results:
        anchor = Group(
            Text(f"anchor {each.anchor + 1} of {2**BITS}", "bold yellow"),
            _listed(["-"] * len(each.near_anchor), each.near_anchor, "yellow"),
        )
        live.add_row(Text(printable(each.query)), _hits(each.hits), anchor)
        copied.add_row(Text(printable(each.query)), _hits(each.hits_from_copy), Text("nothing", "bold green"))
        seen = _listed(["-"] * len(each.near_query), each.near_query, "red")
        plain.add_row(Text(printable(each.query)), Group(Text("the exact vector", "bold red"), seen))
    return Group(
        _heading("Searching a copy, which is the default"),
        Text(
            f"The store holds {len(demo.snapshot)} health passages ({LABEL}). `fit` copied them to this machine "
            "once, so a search sends nothing."
        ),
        copied,
        Text(CAVEAT),
        _heading("If you may not keep a copy: asking the store, through anchors"),
        Text(
            f"In place of your query, a search sends one of {2**BITS} fixed vectors, the anchors, and gets back "
            f"the {report.fetch} nearest rows. Those are ranked on this machine."
        ),
        live,
        Text(
            f"On public test queries, {report.recall:.0%} of the unprotected top 10 was among the fetched "
            f"rows. A search pulls about {report.bytes_per_search / 1000:,.0f} kB."
        ),
        Text(demo.profile.guard.caveat()),
        _heading("With no protection: sending the query's own vector"),
        plain,
    )


def audit(summary: str) -> Group:
    return Group(
        _heading("A short audit of the two ways that send something"),
        Text(summary),
        _heading("Next, with your own documents"),
        Text("queryveil index CORPUS --store store.db"),
        Text("queryveil fit --store store.db --out profile/"),
        Text("queryveil search --profile profile/"),
    )


def _table(seen: str, query: str = "Your query\n(never sent)", *, hits: bool = True) -> Table:
    table = Table(box=box.SQUARE, show_lines=True, expand=True)
    for heading in (query, *["Your hits\n(ranked here)"] * hits, seen):
        table.add_column(heading, ratio=1, overflow="fold")
    return table


def _hits(titles: Sequence[str]) -> Table:
    return _listed([f"{place}." for place in range(1, len(titles) + 1)], titles, "green")


def _heading(words: str) -> Text:
    return Text(f"\n{words}", "bold")


def _listed(marks: Sequence[str], titles: Sequence[str], style: str) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for mark, title in zip(marks, titles, strict=True):
        grid.add_row(mark, Text(title, style))
    return grid
