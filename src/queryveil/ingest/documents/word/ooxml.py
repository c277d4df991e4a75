"""Reading the XML in a .docx file. Names are matched without their namespace, which the Strict format changes."""

import posixpath
import zipfile
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

from queryveil.errors import require
from queryveil.ingest.documents.blocks import check_size

etree = require("lxml.etree", "documents", "Reading Word files")

Element: TypeAlias = Any

_PARSER_OPTIONS = {"resolve_entities": False, "remove_comments": True, "remove_pis": True}


class Package:
    """The zip archive. Each part is parsed once, when it is first asked for."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._path, self._archive, self._size = path, archive, 0
        self._members = {member.filename.casefold(): member for member in archive.infolist()}
        self._parsed: dict[str, Element] = {}

    def part(self, name: str) -> Element:
        """The root element of a part. None if there is no such part."""
        if name not in self._parsed and (member := self._members.get(name.casefold())):
            self._size += member.file_size
            check_size(self._path, self._size)
            self._parsed[name] = etree.fromstring(
                self._archive.read(member), etree.XMLParser(**_PARSER_OPTIONS)
            )
        return self._parsed.get(name)

    def links(self, name: str) -> dict[str, str]:
        """The parts that a part refers to, by the link's id and by its kind, such as "styles"."""
        folder, file = posixpath.split(name)
        links = self.part(posixpath.join(folder, "_rels", f"{file}.rels"))
        found = {}
        for link in () if links is None else links:
            target = posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target", ""))))[1:]
            found[link.get("Id")] = found[link.get("Type", "").rpartition("/")[2]] = target
        return found


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def child(element: Element, *path: str) -> Element:
    """The element that is reached by a path of names. None if any step is missing."""
    for name in path:
        element = None if element is None else next(element.iterchildren("{*}" + name), None)
    return element


def children(element: Element, name: str) -> list[Element]:
    return [] if element is None else list(element.iterchildren("{*}" + name))


def attribute(element: Element, name: str = "val", default: str = "") -> str:
    items = () if element is None else element.items()
    return next((str(value) for key, value in items if key.rpartition("}")[2] == name), default)


def number(element: Element, name: str = "val", default: int = 0) -> int:
    try:
        return int(float(attribute(element, name)[:9]))
    except (ValueError, OverflowError):
        return default


def is_on(element: Element) -> bool:
    """Whether a switch, such as <w:b/>, is present and not turned off."""
    return element is not None and attribute(element).casefold() not in ("0", "false", "off")
