"""Recognising panels: tabs, accordions, slides and other text that is hidden only until a reader opens it.

A panel is part of the page, as a closed <details> is, and so is what is hidden while the page loads. Menus, dialogs
and messages that pop up are not.
"""

import re
from dataclasses import replace
from typing import Any

from queryveil.ingest.documents.html.css import CssRule, Style, classes_in, tinycss2

HIDING_PROPERTIES = (
    "display",
    "visibility",
    "content-visibility",
    "opacity",
    "height",
    "max-height",
    "transform",
)

_OPEN = (
    r"\.(?:[-\w]*[-_])?(?:open(?:ed)?|active|show(?:n|ing)?|expanded|(?:in-?)?view|visible|current|in)(?![-\w])"
    r"""|\[(?:open|aria-expanded=["']?true["']?|data-state=["']?(?:open|active)["']?)\]|:checked|:target"""
)
_OPEN_STATE = re.compile(_OPEN)
_CLOSED_STATE = re.compile(rf":not\((?:{_OPEN})\)|\.(?:[-\w]*[-_])?(?:collapsed|closed)(?![-\w])")
# Found inside words, for "topnav" and "formError", but not in "unavailable" or "terrorism".
_POPUP = re.compile(
    r"modal|dialog|drop-?down|menu|(?<!u)nav(?!-tab)|tooltip|pop(over|up)|toast|alert|error(?!is)|invalid|listbox"
    r"|offcanvas|cookie",
    re.IGNORECASE,
)
_PANEL = re.compile(
    r"(?<![a-z])(tabs?[-_]*(pane|content|body)|tabbed|accordion|collaps(e|ible)|carousel-item|(my)?slides?(?![a-z]))",
    re.IGNORECASE,
)
_LOADING = ("v-cloak", "x-cloak", "ng-cloak", "data-aos", "data-w-id")
_TARGETS = ("aria-controls", "data-target", "data-bs-target", "data-tab", "data-tabs-target")
_FEWEST_WORDS = 3  # less is a tick or an "On", which tells of the state
_WHOLE_PAGE, _DEEPEST_WRAPPER = 0.9, 8


def when_open(rule: CssRule) -> CssRule | None:
    """What a rule for an opened panel, such as `.faq.open p`, would show if all such panels were open."""
    if rule.pseudo or not _OPEN_STATE.search(rule.selector) or _CLOSED_STATE.search(rule.selector):
        return None
    shown = [
        (name, value, important)
        for name, value, important in rule.declarations
        if name in HIDING_PROPERTIES and not re.fullmatch(r"hidden|collapse|0[a-z]*", value)
        if (name, value) != ("display", "none")
    ]
    selector = _OPEN_STATE.sub(":not(:root)", rule.selector)
    says_which = ":checked" in rule.selector or re.search(r"[.#\[]", selector)
    if not shown or not says_which or re.search(r"(^|[\s>+~]):not\(:root\)$", selector):
        return None
    classes = classes_in(tinycss2.parse_component_value_list(selector))
    return replace(rule, selector=selector, classes=classes, declarations=shown)


def hides_when_closed(rule: CssRule) -> bool:
    """Whether a rule applies only to a closed panel, as `.answer:not(.open)` and `.collapsed p` do."""
    return not rule.pseudo and bool(_CLOSED_STATE.search(rule.selector)) and not _POPUP.search(rule.selector)


def may_be_panel(node: Any) -> bool:
    names = f"{node.attrs.get('role')} {node.attrs.get('class')}"
    return node.tag != "dialog" and not _POPUP.search(names) and _has_words(node)


def _has_words(node: Any) -> bool:
    """Whether it has a few words. It looks no further than it must, since panels nest."""
    count = 0
    for each in node.traverse(include_text=True):
        if each.is_text_node:
            count += len(re.findall(r"[\u0e00-\u0eff\u3000-\u9fff]|\S+", each.text_content or ""))
            if count >= _FEWEST_WORDS:
                return True
    return False


class Panels:
    """The elements that a page's own markup shows to be opened by a click, or by its scripts as it loads."""

    def __init__(self, page: Any) -> None:
        self._targets: set[str] = set()
        for node in page.css(", ".join(f"[{name}]" for name in (*_TARGETS, "data-toggle", "data-bs-toggle"))):
            for name in (*_TARGETS, "href"):
                self._targets.update(each.lstrip("#") for each in (node.attrs.get(name) or "").split())
        for node in page.css("[onclick], a[href^='javascript:']"):
            code = f"{node.attrs.get('onclick')} {node.attrs.get('href')}"
            self._targets.update(re.findall(r"""["']#?([-\w]+)["']""", code))
        self._wrappers = set[int]()
        node = page.body if page.css_first("script") else None
        whole = _length(node) if node else 0
        while node and len(self._wrappers) < _DEEPEST_WRAPPER:
            self._wrappers.add(node.mem_id)
            node = next((each for each in node.iter() if _length(each) > _WHOLE_PAGE * whole), None)

    def opens(self, node: Any, style: Style) -> bool:
        """Whether a node that `style` hides is a panel."""
        attributes = node.attributes
        if node.mem_id in self._wrappers or not attributes.keys().isdisjoint(_LOADING):
            return True
        if attributes.get("role") == "tabpanel":
            return True
        has_transition = style.get("display") != "none" and re.search(
            r"all|opacity|height|^[\d.]", style.get("transition", "")
        )
        is_named = attributes.get("id") in self._targets or _PANEL.search(attributes.get("class") or "")
        return bool(has_transition or is_named) and may_be_panel(node)


def _length(node: Any) -> int:
    """The length of a node's text, without scripts and styles."""
    if not node.is_element_node:
        return 0
    code = sum(len(each.text(strip=True)) for each in node.css("script, style, noscript"))
    return len(node.text(strip=True)) - code
