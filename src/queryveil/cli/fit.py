"""`queryveil fit`."""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import Annotated, cast

from typer import Option

from queryveil.cli.options import (
    CollectionOption,
    DeviceOption,
    ModelOption,
    StoreOption,
    TimeoutOption,
    parse_filter,
)
from queryveil.core.terminal import printable
from queryveil.stores.base import DEFAULT_COLLECTION, DEFAULT_TIMEOUT
from queryveil.types import Metric


def command(
    store: StoreOption,
    out: Annotated[Path, Option(help="The folder to write the profile to.")],
    model: ModelOption = None,
    collection: CollectionOption = DEFAULT_COLLECTION,
    align: Annotated[
        str | None,
        Option(help="The map into the store's space (docs/guides/alignment.md).", show_default="chosen"),
    ] = None,
    provider: Annotated[
        str | None, Option(help="Embeds --texts: openai:MODEL, cohere:MODEL, bedrock:MODEL or local:MODEL.")
    ] = None,
    texts: Annotated[Path | None, Option(help="Public texts, one a line. The provider may see them.")] = None,
    device: DeviceOption = "cpu",
    guard: Annotated[str, Option(help="anchor, entroguard, gaussian or none.")] = "anchor",
    bits: Annotated[int | None, Option(help="The most a search may reveal, 0 to 16.")] = None,
    fetch: Annotated[
        int | None, Option(help="Rows a search pulls, 1 to 10,000.", show_default="1000 for anchor, else 100")
    ] = None,
    recall: Annotated[float | None, Option(help="Find the fewest bits that reach this recall.")] = None,
    new_anchors: Annotated[
        bool, Option("--new-anchors", help="On a refit, train a new table. It reveals new bits.")
    ] = False,
    epsilon: Annotated[float, Option(help="gaussian, entroguard: cosine distance of what is sent.")] = 0.036,
    rho: Annotated[float, Option(help="entroguard: the factor that shrinks a perturbation.")] = 0.95,
    steps: Annotated[int | None, Option(help="entroguard: training steps for each network.")] = None,
    pairs: Annotated[int | None, Option(help="Alignment: the most store rows to use as pairs.")] = None,
    epochs: Annotated[int | None, Option(help="Trained alignments: the most epochs.")] = None,
    alpha: Annotated[float | None, Option(help="MLP alignments: weight of the cosine loss.")] = None,
    beta: Annotated[float | None, Option(help="MLP alignments: weight of the Huber loss.")] = None,
    gamma: Annotated[float | None, Option(help="MLP alignments: weight of the similarity penalty.")] = None,
    tau: Annotated[float | None, Option(help="MLP alignments: the cosine where that penalty starts.")] = None,
    seed: Annotated[int, Option(help="Seeds the training, never a guard's noise.")] = 0,
    cross_encoder: Annotated[
        str | None, Option(help="A cross-encoder to keep in the profile, for --rank cross-encoder.")
    ] = None,
    query_prefix: Annotated[str | None, Option(help="In place of the model's own query prefix.")] = None,
    document_prefix: Annotated[
        str | None, Option(help="In place of the model's own document prefix.")
    ] = None,
    metric: Annotated[str | None, Option(help="cosine, dot or l2, if the collection does not say.")] = None,
    text_field: Annotated[str | None, Option(help="The field that holds a row's text.")] = None,
    vector_field: Annotated[str | None, Option(help="The field or named vector to search.")] = None,
    filter: Annotated[str | None, Option(help="A JSON metadata filter, sent with every search.")] = None,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Learn all that private search of a store needs, and save it as a profile."""
    from queryveil.fitting.build import fit

    report = fit(
        store,
        model,
        out,
        collection=collection,
        align=align,
        provider=provider,
        texts=texts,
        device=device,
        guard=guard,
        bits=bits,
        fetch=fetch,
        recall=recall,
        new_anchors=new_anchors,
        epsilon=epsilon,
        rho=rho,
        steps=steps,
        pairs=pairs,
        epochs=epochs,
        alpha=alpha,
        beta=beta,
        gamma=gamma,
        tau=tau,
        seed=seed,
        cross_encoder=cross_encoder,
        query_prefix=query_prefix,
        document_prefix=document_prefix,
        metric=cast(Metric | None, metric),
        text_field=text_field,
        vector_field=vector_field,
        filter=parse_filter("--filter", filter),
        timeout=timeout,
    )
    print(printable(f"Wrote the profile to {out} (checksum {report.checksum[:12]})."))
    width = min(100, shutil.get_terminal_size().columns)
    for line in str(report).splitlines():
        print(textwrap.fill(line, width, subsequent_indent="  ") if sys.stdout.isatty() else line)
