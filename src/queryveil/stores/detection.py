"""Working out which of a collection's fields holds the text, and which holds the vectors."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, TypeAlias

from queryveil.errors import StoreError
from queryveil.stores.metadata import NODE_FIELD, PACKED, node_text

FieldPath: TypeAlias = tuple[str, ...]  # a field, and then keys inside it

SAMPLE_ROWS = 32
CHROMA_DOCUMENT = "chroma:document"  # a name that no metadata key can have

_SURE_NAMES = (CHROMA_DOCUMENT, "text", "page_content")
_USUAL_NAMES = (*_SURE_NAMES, "document", "content", "chunk_text", "chunk", "body", NODE_FIELD)
_DEEPEST = 3
_FEWEST_TO_JUDGE = 8
_SHORTEST_VECTOR = 8  # numbers; a shorter list is a box on a page, or a place on a map


@dataclass(frozen=True)
class TextChoice:
    path: FieldPath
    guessed: bool = False  # from what the sampled rows hold, so other rows could lead to another choice
    rivals: tuple[str, ...] = ()  # other fields that may be the passage


def choose_vector_field(given: str | None, names: Collection[str]) -> str:
    """The only vector there is, unless one is asked for: another might be in another model's space."""
    if given in names or (given is None and len(names) == 1):
        return next(iter(names)) if given is None else given
    raise _no_field("vector", given, names)


def choose_text_field(
    given: str | None, declared: Collection[str], sample: Sequence[Mapping[str, Any]], *, by_name: bool
) -> TextChoice:
    """From the string fields that a schema has `declared`, and those in a `sample` of rows.

    With `by_name`, a usual name or an only field is taken whatever it holds, as in layout version 1.
    """
    found: dict[FieldPath, list[str]] = {(name,): [] for name in declared}
    for record in sample:
        for path, value in _strings(record):
            found.setdefault(path, []).extend([value] if value.strip() else [])
    if given is not None:
        return TextChoice(_named(given, found, sample))
    if found.get((NODE_FIELD,)):
        return TextChoice((NODE_FIELD,))  # any other field with a text's name is the node's metadata
    if not sample and not declared:
        return TextChoice(("text",))

    usual = sorted(
        (path for path in found if path[-1] in _USUAL_NAMES),
        key=lambda path: (len(path), _USUAL_NAMES.index(path[-1])),
    )
    top = [path for path in found if len(path) == 1]
    plain = next((path for path in usual if len(path) == 1), top[0] if len(top) == 1 else None)
    if plain and (by_name or all(PACKED in record for record in sample)):
        return TextChoice(plain)  # also with no rows to judge by, or with rows that `index` wrote
    return _by_content(found, [path for path in usual if found[path]], plain)


def _by_content(
    found: dict[FieldPath, list[str]], usual: list[FieldPath], plain: FieldPath | None
) -> TextChoice:
    """`plain` is the field that its name alone points to."""
    lengths = {path: median(map(len, texts)) for path, texts in found.items() if not are_labels(texts)}
    passages = sorted(lengths, key=lengths.__getitem__, reverse=True)
    named = [path for path in usual if path in lengths or (len(path) == 1 and path[0] in _SURE_NAMES)]
    # mem0's text is `data`. On Milvus it also has a `text`, which holds only the words' stems.
    signs = ["text_lemmatized"] if named else ["text_lemmatized", "hash"]
    for *above, name in found:
        if name == "data" and any((*above, sign) in found for sign in signs):
            return TextChoice((*above, name))
    if named:
        chosen = named[0]
        length = median(map(len, found[chosen]))
        rivals = [path for path in passages if lengths[path] > 3 * length and path[-1] != NODE_FIELD]
        return TextChoice(chosen, plain not in (None, chosen), tuple(map(dotted, rivals)))
    if len(passages) == 1 or (passages and plain):
        return TextChoice(passages[0], True, tuple(map(dotted, passages[1:])))
    if not passages and (last := plain or next(iter(usual), None) or (len(found) == 1 and next(iter(found)))):
        return TextChoice(last)
    raise _no_field("text", None, [dotted(path) for path in passages or found])


def are_labels(texts: Sequence[str]) -> bool:
    """Whether values look like tags, names of files or ids, and not like passages."""
    if not texts:
        return True
    if len(texts) >= _FEWEST_TO_JUDGE and 4 * len(set(texts)) <= len(texts):
        return median(len(text.encode()) for text in texts) < 40 or len(set(texts)) == 1
    # Some scripts put no spaces between words.
    prose = sum(
        len(text.split(None, 2)) > 2 or (not text.isascii() and len(text.encode()) > 24) for text in texts
    )
    return 4 * prose < len(texts)


def dotted(path: FieldPath) -> str:
    return ".".join(path)


def listed(names: Iterable[str], most: int = 8) -> str:
    ordered = sorted(names)
    return ", ".join(map(repr, ordered[:most])) + (", …" if len(ordered) > most else "")


def _named(given: str, found: Collection[FieldPath], sample: Sequence[Mapping[str, Any]]) -> FieldPath:
    """A field's own name may hold a dot, and a key inside a field may be given alone."""
    for path in sorted(found, key=len):
        if dotted(path) == given:
            return path
    inside = [path for path in found if dotted(path[1:]) == given]
    if len(inside) == 1:
        return inside[0]
    first, *rest = given.split(".")
    if (not sample and (rest or not found)) or any(
        rest and isinstance(row.get(first), dict) for row in sample
    ):
        return (first, *rest)  # rows outside the sample may have it
    raise _no_field("text", given, [dotted(path) for path in found])


def _strings(record: Mapping[str, Any], above: FieldPath = ()) -> Iterator[tuple[FieldPath, str]]:
    for name, value in record.items():
        if name == NODE_FIELD:
            yield (*above, name), node_text(value)
        elif isinstance(value, str) and name != PACKED:
            yield (*above, name), value
        elif isinstance(value, dict) and len(above) + 1 < _DEEPEST:
            yield from _strings(value, (*above, name))


def _no_field(role: str, given: str | None, names: Collection[str]) -> StoreError:
    if not names:
        return StoreError(f"the collection has no {role} field")
    if given is None:
        return StoreError(f"the {role} could be in any of {listed(names)}: choose one with --{role}-field")
    return StoreError(f"the collection has no {role} field {given!r}, only {listed(names)}")


def vector_fields(sample: Sequence[Mapping[str, Any]]) -> list[str]:
    """The dotted names of the fields that hold a long list of fractions, for a store that has no schema.

    Those at the top of a document rule out the ones inside its objects, which are its metadata.
    """
    paths = dict.fromkeys(path for record in sample for path in _vectors(record))
    return [dotted(path) for path in paths if len(path) == min(map(len, paths))]


def take_field(record: dict[str, Any], name: str) -> Any:
    """Remove the field with a dotted `name`, and any object that held nothing else. Gives its value or None."""
    first, _, rest = name.partition(".")
    if name in record or not isinstance(record.get(first), dict):
        return record.pop(name, None)
    value = take_field(record[first], rest)
    if not record[first]:
        del record[first]
    return value


def _vectors(record: Mapping[str, Any], above: FieldPath = ()) -> Iterator[FieldPath]:
    for name, value in record.items():
        if isinstance(value, dict) and len(above) + 1 < _DEEPEST:
            yield from _vectors(value, (*above, name))
        elif isinstance(value, list) and len(value) >= _SHORTEST_VECTOR:
            kinds = set(map(type, value))
            if float in kinds and kinds <= {float, int}:
                yield (*above, name)
