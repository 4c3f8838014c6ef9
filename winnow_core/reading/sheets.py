"""Style sheets, as far as simple selectors go: a tag, classes, an id.

A rule under a media query or with a longer selector possibly applies, so it can reveal text but not hide it.
"""

import re
from functools import lru_cache

import pcre2

from winnow_core import limits
from winnow_core.reading.styles import RELEVANT

_COMMENT = pcre2.compile(rb"/\*(?:[^*]++|\*(?!/))*+(?:\*/)?|<!--|-->")
# Whole rules in which nothing matters, and in the others each declaration that does not.
_NEEDLESS = rb"(?!\s*+(?:%s))[^;{}]*+" % RELEVANT.encode()
_IRRELEVANT = pcre2.compile(
    rb"(?<![^{}])(?:[^{}]*+\{%s(?:;%s)*+\})++|(?<=[{;])(?:%s;)++|[^{};]++(*SKIP)(*FAIL)" % ((_NEEDLESS,) * 3)
)
_PIECE = re.compile(r"([^{}]*+)(?:\{([^{}]*+)\}|([{}])|\Z)")
_ALWAYS = re.compile(r"\s*+(?:@media\s++)?(?:only\s++)?(?:screen|all)?\s*+")
_NEVER = re.compile(r"\s*+(?:@media\s++)?(?:only\s++)?print\s*+|\s*+@[\w-]*keyframes.*", re.DOTALL)
_LAST_COMPOUND = re.compile(r"(?<![^\s>+~])([a-z][a-z0-9]*+|\*)?((?:[.#][\w-]++)*+)([\[:]\S*+)?$")
_ROOT = re.compile(r"(?:(?:html|body)\s++)*+")
_PART = re.compile(r"[.#][\w-]++")
_LONGEST_SELECTOR = 200

_Rule = tuple[
    int, int, frozenset[str], bool, str
]  # specificity, order, what it needs, if certain, declarations


class Sheets:
    def __init__(self) -> None:
        self.rules: dict[str, list[_Rule]] = {}  # by the last thing that they need: "td", ".note" or "#top"

    def add(self, sheet: bytes, media: str, count: int) -> int:
        """Takes lower case. Gives the count of selectors, raised by those of this sheet."""
        conditions = [media[:_LONGEST_SELECTOR]]
        certain, applies = _holds(conditions[0])
        relevant = _IRRELEVANT.sub(b"", _COMMENT.sub(b"", sheet)).decode(errors="ignore")
        for selectors, declarations, brace in _PIECE.findall(relevant):
            count += 1
            if count > limits.HTML_STYLES:
                break
            if brace:
                if brace == "{":
                    conditions.append(selectors.rpartition(";")[2][:_LONGEST_SELECTOR])
                elif len(conditions) > 1:
                    conditions.pop()
                certain, applies = map(all, zip(*map(_holds, conditions[:8]), strict=True))
            elif applies and declarations.strip():
                count += selectors.count(",")
                for selector in selectors.rpartition(";")[2].split(",", limits.HTML_STYLES):
                    if found := _selector(selector.strip()[-_LONGEST_SELECTOR:]):
                        key, specificity, needs, simple = found
                        rules = self.rules.setdefault(key, [])
                        rules.append((specificity, count, needs, certain and simple, declarations))
                        del rules[: -limits.RULES_PER_TAG]
        return count

    def declarations(self, has: frozenset[str]) -> tuple[str, str]:
        """Those that apply to an element, weakest first, and those that possibly do."""
        rules = [rule for key in has for rule in self.rules.get(key, ()) if rule[2] <= has]
        rules.sort()
        certain = possible = ""
        for _, _, _, sure, declarations in rules[-limits.RULES_PER_TAG :]:
            if sure:
                certain += f";{declarations[: limits.STYLE_CHARACTERS]}"
            else:
                possible += f";{declarations[: limits.STYLE_CHARACTERS]}"
        return certain, possible


def _holds(condition: str) -> tuple[bool, bool]:
    """Whether it certainly holds on a screen, and whether it possibly does."""
    return bool(_ALWAYS.fullmatch(condition)), not _NEVER.fullmatch(condition)


@lru_cache(2048)
def _selector(selector: str) -> tuple[str, int, frozenset[str], bool] | None:
    last = _LAST_COMPOUND.search(selector)
    if not last or not last[0] or "::" in selector or ":hover" in selector:
        return None
    needs = [last[1] or "*", *_PART.findall(last[2])]
    specificity = 100 * selector.count("#") + 10 * selector.count(".") + (needs[0] != "*")
    return (
        needs[-1],
        specificity,
        frozenset(needs),
        not last[3] and bool(_ROOT.fullmatch(selector, 0, last.start())),
    )
