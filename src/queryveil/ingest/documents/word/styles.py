"""Working out a run's formatting from the document's defaults, the styles and the run's own properties."""

import re
from dataclasses import dataclass
from typing import TypeAlias

from queryveil.ingest.documents.blocks import Font
from queryveil.ingest.documents.runs import Effect
from queryveil.ingest.documents.symbols import keystroke_table, symbol_table
from queryveil.ingest.documents.word.ooxml import Element, attribute, child, children, is_on, name_of, number

Properties: TypeAlias = dict[str, Element]

_TOGGLES = ("strike", "vanish", "b")  # set by both a paragraph's style and a character style, they cancel
_HIGHLIGHTS = {"black": "000000", "white": "FFFFFF"}
_DECORATIONS = {"textOutline", "textFill", "outline", "shadow", "emboss", "imprint", "glow"}
_SHIFTS = {"superscript": Effect.RAISED, "subscript": Effect.LOWERED}
_LEAST_RISE, _SMALLEST = 4, 3  # half-points
_SAME_COLOUR = 8  # of 255


@dataclass(frozen=True)
class RunFormat:
    hidden: bool
    effect: Effect
    font: Font
    families: dict[str, str]  # the font's name for each script
    is_moved: bool  # raised or lowered by w:position, and not by w:vertAlign

    def shown(self, text: str) -> str:
        """`text` as its font draws it."""
        narrow, wide = (keystroke_table(self.families.get(script, "")) for script in ("ascii", "hAnsi"))
        if narrow or wide:
            text = "".join((narrow if each.isascii() else wide).get(ord(each), each) for each in text)
        for font in () if text.isascii() else self.families.values():
            text = text.translate(symbol_table(font, private_only=True))
        return text


class Styles:
    def __init__(self, root: Element) -> None:
        self._styles = {attribute(style, "styleId"): style for style in children(root, "style")}
        self._defaults = child(root, "docDefaults", "rPrDefault", "rPr")
        self._chains: dict[str, list[Element]] = {}
        defaults = (
            key for key, style in self._styles.items() if attribute(style, "default") in ("1", "true")
        )
        self._default_style = next(
            (key for key in defaults if attribute(self._styles[key], "type") == "paragraph"), ""
        )

    def chain(self, style_id: str) -> list[Element]:
        """The styles that a style is based on, and then the style itself."""
        if style_id not in self._chains:
            chain, style = list[Element](), self._styles.get(style_id)
            while style is not None and style not in chain:
                chain.insert(0, style)
                style = self._styles.get(attribute(child(style, "basedOn")))
            self._chains[style_id] = chain
        return self._chains[style_id]

    def style_of(self, paragraph: Element) -> str:
        return attribute(child(paragraph, "pPr", "pStyle"), default=self._default_style)

    def layers(self, paragraph: Element) -> list[Element]:
        """A paragraph's properties, weakest first."""
        found = (child(each, "pPr") for each in [*self.chain(self.style_of(paragraph)), paragraph])
        return [layer for layer in found if layer is not None]

    def heading_level(self, paragraph: Element) -> int | None:
        """0 for a title, and None for a paragraph that is no heading."""
        style_id, level = self.style_of(paragraph), None
        for each in [*self.chain(style_id), paragraph]:
            name = (
                style_id if each is paragraph and not self.chain(style_id) else attribute(child(each, "name"))
            )
            if named := re.fullmatch(r"title|heading ?([1-9])", name, re.IGNORECASE):
                level = int(named[1] or 0)
            elif (outline := child(each, "pPr", "outlineLvl")) is not None:
                level = number(outline) + 1 if number(outline) < 9 else None
        return level

    def run_format(
        self, own: Element, paragraph_style: str, table_style: str, background: str | None
    ) -> RunFormat:
        """The format of a run with the properties `own`. `background` is the colour behind it, if that is known."""
        chains = map(self.chain, (table_style, paragraph_style, attribute(child(own, "rStyle"))))
        styled = [[child(style, "rPr") for style in chain] for chain in chains]
        layers = [self._defaults, *(layer for chain in styled for layer in chain), own]
        merged = _merged(layers)
        on = {name: is_on(merged.get(name)) for name in _TOGGLES}
        for name in _TOGGLES:
            if on[name] and child(own, name) is None and not is_on(child(self._defaults, name)):
                on[name] = sum(is_on(_merged(chain).get(name)) for chain in styled) % 2 == 1
        size, rise = number(merged.get("sz"), default=20), number(merged.get("position"))
        moved = Effect.PLAIN if abs(rise) < _LEAST_RISE else Effect.RAISED if rise > 0 else Effect.LOWERED
        if moved is Effect.PLAIN and attribute(merged.get("u")) in ("single", "thick"):
            moved = Effect.UNDERLINED
        struck = on["strike"] or is_on(merged.get("dstrike"))
        return RunFormat(
            hidden=on["vanish"] or size < _SMALLEST or _blends_in(merged, background),
            effect=Effect.STRUCK if struck else _SHIFTS.get(attribute(merged.get("vertAlign")), moved),
            font=Font(size / 2, on["b"]),
            families=_families(layers),
            is_moved=attribute(merged.get("vertAlign")) not in _SHIFTS,
        )


def _merged(layers: list[Element]) -> Properties:
    return {name_of(each): each for layer in layers if layer is not None for each in layer}


def _families(layers: list[Element]) -> dict[str, str]:
    fonts = {}
    for given in (fonts for layer in layers for fonts in children(layer, "rFonts")):
        for script in ("ascii", "hAnsi", "cs", "eastAsia"):
            if font := attribute(given, f"{script}Theme") or attribute(given, script):
                fonts[script] = font
    return fonts


def shaded(shading: Element, background: str | None) -> str | None:
    """The colour behind text that has `shading` over `background`. None if it is not known."""
    if attribute(shading, default="clear") not in ("clear", "nil"):
        return None
    if (fill := attribute(shading, "fill", "auto")) != "auto":
        return fill
    return None if attribute(shading, "themeFill") else background


def _blends_in(properties: Properties, background: str | None) -> bool:
    """Whether text has the colour of what is behind it."""
    colour = attribute(properties.get("color"), default="auto")
    highlight = attribute(properties.get("highlight"), default="none")
    if highlight != "none":  # the automatic colour turns white on dark shading, but not on a highlight
        colour, background = "000000" if colour == "auto" else colour, _HIGHLIGHTS.get(highlight)
    else:
        background = shaded(properties.get("shd"), background)
    if properties.keys() & _DECORATIONS or not re.fullmatch("[0-9A-Fa-f]{12}", f"{colour}{background}"):
        return False
    return all(
        abs(a - b) <= _SAME_COLOUR
        for a, b in zip(bytes.fromhex(colour), bytes.fromhex(background or ""), strict=True)
    )
