"""Finding a model's files, by hub name or folder."""

import json
from pathlib import Path
from typing import Any, Literal

from queryveil.core.cache import cache_folder, digest, replacing
from queryveil.core.progress import say
from queryveil.encoders.export import export_onnx
from queryveil.errors import ModelError, one_line

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

# Repositories with the same weights as ONNX, for when a model's own has none.
_READY_ONNX = {DEFAULT_MODEL: "Xenova/all-MiniLM-L6-v2"}
_ONNX_FILES = ["onnx/model.onnx", "model.onnx"]
_SETTINGS_FILES = ["*.json", "vocab.txt", "merges.txt", "*.model", "*Dense*/*.safetensors"]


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


def onnx_file(name: str, folder: Path, task: Literal["encoder", "classifier"]) -> Path:
    """The model's ready ONNX file, or else one exported now and kept in the cache."""
    for candidate in _ONNX_FILES:
        if (folder / candidate).is_file():
            return folder / candidate
    if name in _READY_ONNX:
        return _download(_READY_ONNX[name], _ONNX_FILES[:1], _ONNX_FILES[0]) / _ONNX_FILES[0]
    # A hub folder is named after its revision; a user's folder can change under the same name.
    changes = sorted(
        (f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in folder.iterdir() if f.is_file()
    )
    target = cache_folder("onnx") / f"{digest(str(folder), task, changes if Path(name).is_dir() else 0)}.onnx"
    if not target.exists():
        with replacing(target) as scratch:
            export_onnx(name, task, scratch)
    return target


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
