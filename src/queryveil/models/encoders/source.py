"""Finding a model's files, by hub name or folder."""

import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any, Literal

from queryveil.core.cache import cache_folder, digest
from queryveil.core.files import listing, replacing
from queryveil.core.progress import say
from queryveil.errors import ModelError, one_line
from queryveil.models.encoders.export import export_onnx
from queryveil.models.encoders.runtime import GRAPH, TOKENIZER, Network

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

# Repositories with the same weights as ONNX, for when a model's own has none.
_READY_ONNX = {DEFAULT_MODEL: "Xenova/all-MiniLM-L6-v2"}
_ONNX_FILES = ["onnx/model.onnx", "model.onnx"]
_SETTINGS_FILES = ["*.json", "vocab.txt", "merges.txt", "*.model", "*Dense*/*.safetensors"]
# How a graph's protobuf names a file that holds some of its weights: a key, and a string after its length.
_WEIGHTS_FILE = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")
# These count positions from after their padding token, where other models count from 0.
_OFFSET_POSITIONS = re.compile(r"roberta|camembert|mpnet|longformer|xmod")


def full_name(model: str | Path) -> str:
    """A folder's absolute path, or a hub name with its owner (sentence-transformers, if left out)."""
    name = str(model)
    if Path(name).is_dir():
        return str(Path(name).resolve())
    if isinstance(model, Path) or name.startswith(("/", ".", "~")) or name.count("/") > 1 or not name:
        raise ModelError(f"there is no model folder {name!r}")
    return name if "/" in name else f"sentence-transformers/{name}"


def read_json(path: Path) -> Any:
    """A model's settings file, or {} where it has none."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise ModelError(f"{path} is not valid JSON: {one_line(error)}") from None


def model_folder(name: str) -> Path:
    """The folder with a model's settings, tokenizer and any ONNX file of its own."""
    folder = _download(name, [*_SETTINGS_FILES, *_ONNX_FILES], "tokenizer.json")
    if not (folder / "tokenizer.json").is_file():
        raise ModelError(
            f"{name} has no tokenizer.json; load it with sentence-transformers and save it again"
        )
    return folder


def load_network(name: str, folder: Path, task: Literal["encoder", "classifier"], max_tokens: int) -> Network:
    """The model's ready ONNX form, or else one exported now and kept in the cache."""
    ready = next((candidate for candidate in _ONNX_FILES if (folder / candidate).is_file()), None)
    if ready:
        path = folder / ready
    elif name in _READY_ONNX:
        path = _download(_READY_ONNX[name], _ONNX_FILES[:1], _ONNX_FILES[0]) / _ONNX_FILES[0]
    else:
        path = _exported(name, folder, task)
    files = {GRAPH: path.read_bytes(), TOKENIZER: (folder / TOKENIZER).read_bytes()}
    for file in _weights_files(name, files[GRAPH]):
        weights = path.with_name(file)
        if ready and not weights.is_file():
            within = weights.relative_to(folder).as_posix()
            weights = _download(name, [within], within) / within
        if not weights.is_file():
            raise ModelError(f"{name} keeps its weights in {file}, which is missing from {path.parent}")
        files[file] = weights.read_bytes()
    network = Network(files, max_tokens)
    family = read_json(folder / "config.json").get("model_type", "")
    if "position_ids" in network.inputs and _OFFSET_POSITIONS.search(family):
        raise ModelError(
            f"{name} has an ONNX file that takes {family}'s position_ids, which is not supported"
        )
    return network


def _weights_files(name: str, graph: bytes) -> list[str]:
    """A graph of over 2 GB must keep its weights beside it. The onnx package, which would list them, is large."""
    found = {
        graph[m.end() : m.end() + m[1][0]].decode(errors="replace") for m in _WEIGHTS_FILE.finditer(graph)
    }
    if not all(re.fullmatch(r"\w[\w.-]*", file) for file in found):
        raise ModelError(f"{name} has an ONNX file whose weights are not in plainly named files beside it")
    return sorted(found)


def _exported(name: str, folder: Path, task: Literal["encoder", "classifier"]) -> Path:
    # A hub folder is named after its revision.
    target = cache_folder("onnx") / digest(str(folder), task, listing(folder) if Path(name).is_dir() else 0)
    if not target.exists():
        # A folder of its own, since a large model's weights are written beside its graph.
        scratch = Path(tempfile.mkdtemp(dir=target.parent, prefix=".partial-"))
        try:
            export_onnx(name, task, scratch / GRAPH)
            scratch.rename(target)
        except OSError:
            if not target.exists():  # or else another process was first
                raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return target / GRAPH


def _download(name: str, patterns: list[str], needed: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    # Asking the hub whether a cached model is still current would tell it when you work. The marker is
    # written last, so an interrupted download is finished rather than taken for a model with fewer files.
    marker = cache_folder("models") / digest(name, patterns)
    if marker.exists() and (Path(marker.read_text()) / needed).is_file():
        return Path(marker.read_text())
    say(f"Fetching {name} from the model hub")
    try:
        folder = Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:
        raise ModelError(f"cannot fetch the model {name}: {one_line(error)}") from None
    with replacing(marker) as scratch:
        scratch.write_text(str(folder))
    return folder
