"""Style sheets, as far as simple selectors go: a tag, classes, an id.

A rule under a media query or with a longer selector possibly applies, so it can reveal text but not hide it.
"""

import re

from winnow_core import limits
from winnow_core.reading.styles import COMMENT

_PIECE = re.compile(r"([^{}]*+)(?:\{([^{}]*+)\}|([{}])|\Z)")
_MATTERS = re.compile(
    r"display|visibility|opacity|color|background|font|overflow|height|width|position|indent"
)
_LAST_COMPOUND = re.compile(r"(?<![^\s>+~])([a-z][a-z0-9]*+|\*)?((?:[.#][\w-]++)*+)(\[[^\]]*+\])?$")
_PART = re.compile(r"[.#][\w-]++")

_Rule = tuple[
    int, int, frozenset[str], bool, str
]  # specificity, order, what it needs, if certain, declarations


class Sheets:
    def __init__(self) -> None:
        self.rules: dict[str, list[_Rule]] = {}  # by the last thing that they need: "td", ".note" or "#top"
        self._selectors = 0

    def add(self, sheet: str, certain: bool) -> None:
        """A sheet in lower case."""
        conditions: list[str] = []
        sheet = COMMENT.sub("", sheet).replace("<!--", "").replace("-->", "")
        for selectors, declarations, brace in _PIECE.findall(sheet):
            if brace == "{":
                conditions.append(selectors)
            elif brace:
                del conditions[-1:]
            elif _MATTERS.search(declarations) and not (
                conditions and conditions[0].strip() == "@media print"
            ):
                for selector in selectors.rpartition(";")[2].split(","):
                    self._selectors += 1
                    if self._selectors > limits.HTML_STYLES:
                        return
                    self._add_rule(
                        selector.strip(), declarations[: limits.STYLE_BYTES], certain and not conditions
                    )

    def declarations(self, name: str, classes: str, identity: str) -> tuple[str, str]:
        """Those that apply to an element, weakest first, and those that possibly do."""
        has = {"*", name, f"#{identity}", *[f".{each}" for each in classes.split()]}
        rules = sorted(
            [rule for key in has & self.rules.keys() for rule in self.rules[key] if rule[2] <= has]
        )
        rules = rules[-limits.RULES_PER_TAG :]
        return (
            ";".join([rule[4] for rule in rules if rule[3]]),
            ";".join([rule[4] for rule in rules if not rule[3]]),
        )

    def _add_rule(self, selector: str, declarations: str, certain: bool) -> None:
        last = _LAST_COMPOUND.search(selector[-200:])
        if not last or not (last[1] or last[2]):
            return
        needs = [last[1] or "*", *_PART.findall(last[2])]
        specificity = 100 * selector.count("#") + 10 * selector.count(".") + (needs[0] != "*")
        certain = certain and last[0] == selector and not last[3]
        rules = self.rules.setdefault(needs[-1], [])
        rules.append((specificity, self._selectors, frozenset(needs), certain, declarations))
        del rules[: -limits.RULES_PER_TAG]
