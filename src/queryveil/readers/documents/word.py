"""Word's .docx, by way of HTML. Tracked changes are read as if accepted, and comments are left out."""

import zipfile
from pathlib import Path

from queryveil.core.progress import log
from queryveil.errors import InputError, require
from queryveil.readers.documents.blocks import Document, check_size
from queryveil.readers.documents.html import parse

mammoth = require("mammoth", "documents", "Reading Word files")

_STYLES = "p[style-name='Title'] => h1:fresh"
_SKIPPED = {"oMath": "equations", "altChunk": "embedded documents"}


def read(path: Path) -> Document:
    with path.open("rb") as stream:
        if not zipfile.is_zipfile(stream):
            raise InputError(f"cannot read {path}: it has a password, is damaged, or is not a .docx file")
        parts = zipfile.ZipFile(stream).infolist()
        check_size(path, sum(part.file_size for part in parts if "/media/" not in part.filename))
        result = mammoth.convert_to_html(
            stream, style_map=_STYLES, convert_image=lambda _: [], include_embedded_style_map=False
        )
    for element, things in _SKIPPED.items():
        if any(element in message.message for message in result.messages):
            log.warning(f"{path} has {things}, which are not read")
    return parse(result.value)
