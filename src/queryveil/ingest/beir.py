"""Reading the queries and relevance judgements (qrels) of a collection in BEIR's layout."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from queryveil.errors import InputError
from queryveil.ingest.csv_rows import csv_rows
from queryveil.ingest.lines import read_lines, unfenced
from queryveil.ingest.records import ID_FIELDS, read_records
from queryveil.ingest.texts import QUERY_FIELDS

_COLUMNS = ("query-id", "corpus-id", "score")
_GRADE = re.compile(r"(-?\d{1,9})(\.0*)?([eE]\+?0+)?")


@dataclass(frozen=True)
class Beir:
    """`queries` maps each judged query's id to its text; `qrels` maps it to a grade per document id."""

    queries: dict[str, str]
    qrels: dict[str, dict[str, int]]


def read_beir(folder: str | Path, split: str = "test") -> Beir:
    """Read `queries.jsonl` and `qrels/SPLIT.tsv`. A judgement of a query that is not there is dropped."""
    queries_file, qrels_file = Path(folder, "queries.jsonl"), Path(folder, "qrels", f"{split}.tsv")
    for file in (queries_file, qrels_file):
        if not file.is_file():
            raise InputError(f"{folder} is not a BEIR folder with a {split} split: {file} is missing")
    qrels = _read_qrels(qrels_file)
    queries: dict[str, str] = {}
    for record in read_records(queries_file, QUERY_FIELDS):
        id_, text = record.pop_required(ID_FIELDS), record.pop_required(QUERY_FIELDS)
        if id_ not in qrels:
            continue
        if not text:
            raise record.error("the text is empty")
        if queries.setdefault(id_, text) != text:
            raise record.error("its id is already used by another query")
    if not queries:
        raise InputError(f"{qrels_file} judges none of the queries in {queries_file}")
    return Beir(queries, {id_: qrels[id_] for id_ in queries})


def _read_qrels(path: Path) -> dict[str, dict[str, int]]:
    qrels: dict[str, dict[str, int]] = {}
    for number, cells in _judgements(path):
        grade = _GRADE.fullmatch(cells[-1]) if len(cells) == 3 and all(cells) else None
        if grade is None:
            raise InputError(
                f"{path}, line {number}: expected a query id, a document id and a whole number, "
                "separated by tabs"
            )
        qrels.setdefault(cells[0], {})[cells[1]] = int(grade[1])
    return qrels


def _judgements(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each line's cells: by the names in BEIR's header if the file has it, or else in BEIR's order."""
    lines = [(number, line) for number, line in unfenced(read_lines(path)) if line.strip()]
    headed = (line.casefold() for _, line in lines[:20] if re.search(r"[\t,;|]", line))
    if any(all(column in line for column in _COLUMNS) for line in headed):
        for number, row, _ in csv_rows(lines, str(path), _COLUMNS):
            named = {column.casefold(): cell for column, cell in row.items()}
            yield number, [named.get(column, "") for column in _COLUMNS]
        return
    for position, (number, line) in enumerate(lines):
        cells = [
            cell.strip().strip('"') for cell in line.strip().split("\t" if "\t" in line.strip() else None)
        ]
        if position or len(cells) != 3 or _GRADE.fullmatch(cells[-1]):  # or else it is some other header
            yield number, cells
