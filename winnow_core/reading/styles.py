"""The part of CSS that decides whether text can be seen. What is not understood leaves it visible."""

import re
from dataclasses import dataclass
from functools import lru_cache

Colour = tuple[int, ...]  # red, green and blue
UNKNOWN: Colour = ()
TRANSPARENT: Colour = (0,)

_NAMED_COLOURS = dict(
    pair.split(":")
    for pair in (
        "white:fff black:000 red:f00 lime:0f0 blue:00f yellow:ff0 aqua:0ff cyan:0ff fuchsia:f0f magenta:f0f "
        "gray:808080 grey:808080 silver:c0c0c0 green:008000 navy:000080 maroon:800000 purple:800080 teal:008080 "
        "olive:808000 orange:ffa500 snow:fffafa ivory:fffff0 ghostwhite:f8f8ff whitesmoke:f5f5f5 azure:f0ffff "
        "floralwhite:fffaf0 mintcream:f5fffa aliceblue:f0f8ff seashell:fff5ee honeydew:f0fff0 transparent:0000"
    ).split()
)
_SAME_COLOUR = 36  # summed over red, green and blue
_FAINTEST = 0.05
_SMALLEST_PIXELS = 2.0
_OFF_SCREEN_PIXELS = -900.0
_PIXELS = {"": 1.0, "px": 1.0, "pt": 4 / 3, "pc": 16.0, "in": 96.0, "cm": 37.8, "mm": 3.78, "%": 0.16}
_RELATIVE = ("em", "%", "ex", "ch", "inherit", "unset", "smaller", "larger")

_DECLARATION = re.compile(
    r";\s*+(display|visibility|opacity|color|background(?:-color|-image)?|font(?:-size)?|overflow(?:-[xy])?"
    r"|(?:max-)?(?:height|width)(?=\s*:\s*[01](?![0-9]))|position|(?:left|top|text-indent)(?=\s*:\s*-)|transform)"
    r"\s*+:\s*+([^;!]{1,200})(!)?"
)
COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_LENGTH = re.compile(r"([-+]?(?:[0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+))([a-z%]*)")
_FONT_SIZE = re.compile(r"(?<![^ ])(?:0(?![^ /])|[0-9.]+[a-z%]+)")
_HEX = re.compile(r"#?([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})")


@dataclass(frozen=True, slots=True, eq=False)
class Style:
    """What one element sets. None inherits."""

    display: str = ""
    gone: bool = False  # with all that it holds, and taking no room
    faded: bool = False  # with all that it holds
    invisible: bool | None = None
    tiny: bool | None = None
    ink: Colour | None = None
    paper: Colour | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Look:
    """How text looks at one place in a page."""

    gone: bool = False
    faded: bool = False
    invisible: bool = False
    tiny: bool = False
    ink: Colour = (0, 0, 0)
    paper: Colour = (255, 255, 255)
    hidden: bool = False


def style_of(declarations: str, possible: str = "") -> Style | None:
    """Of lower-case declarations, weakest first. Those that only possibly apply can reveal but never hide."""
    if "/*" in declarations:
        declarations = COMMENT.sub("", declarations)
    found = _DECLARATION.findall(f";{declarations}")
    return (
        _style(tuple(found), tuple(_DECLARATION.findall(f";{possible}")) if possible else ())
        if found or possible
        else None
    )


@lru_cache(4096)
def inside(outer: Look, style: Style) -> Look:
    return _look(
        outer.gone or style.gone,
        outer.faded or style.faded,
        outer.invisible if style.invisible is None else style.invisible,
        outer.tiny if style.tiny is None else style.tiny,
        outer.ink if style.ink is None else style.ink,
        outer.paper if style.paper is None else style.paper,
    )


@lru_cache(4096)
def _look(gone: bool, faded: bool, invisible: bool, tiny: bool, ink: Colour, paper: Colour) -> Look:
    blends = bool(ink and paper) and (
        ink == TRANSPARENT or sum(abs(a - b) for a, b in zip(ink, paper, strict=True)) <= _SAME_COLOUR
    )
    return Look(gone, faded, invisible, tiny, ink, paper, gone or faded or invisible or tiny or blends)


_Declarations = tuple[tuple[str, str, str], ...]  # property, value, and "!" if it is important


@lru_cache(4096)
def _style(certain: _Declarations, possible: _Declarations) -> Style:
    values = _cascade(certain)
    for name, value in _cascade(possible).items():
        if name in ("color", "background-color", "background-image"):
            values[name] = "unknown"
        elif not _hides(name, value):
            values[name] = value
    hiding = {name for name, value in values.items() if _hides(name, value)}
    size = values.get("font-size", "inherit")
    paper = _colour(values.get("background-color"))
    return Style(
        display=values.get("display", ""),
        gone=bool(
            hiding & {"display", "text-indent", "transform"}
            or ("overflow" in hiding and hiding & {"height", "width", "max-height", "max-width"})
            or ("position" in hiding and hiding & {"left", "top"})
        ),
        faded="opacity" in hiding,
        invisible="visibility" in hiding if values.get("visibility", "inherit") != "inherit" else None,
        tiny="font-size" in hiding or (None if size.endswith(_RELATIVE) and "rem" not in size else False),
        ink=_colour(values.get("color")),
        paper=UNKNOWN
        if values.get("background-image", "none") != "none"
        else None
        if paper == TRANSPARENT
        else paper,
    )


def _cascade(declarations: _Declarations) -> dict[str, str]:
    values = {}
    for name, value, _ in sorted(declarations, key=lambda declaration: declaration[2]):
        value = value.strip()
        if name == "font":
            values["font-size"] = size[0] if (size := _FONT_SIZE.search(value)) else "medium"
        elif name == "background":
            values["background-color"] = "transparent" if value == "none" else value
            values["background-image"] = "none"
        else:
            values["overflow" if name.startswith("overflow") else name] = value
    return values


def _hides(name: str, value: str) -> bool:
    """Whether this value hides text, alone or with its partner."""
    if length := _LENGTH.fullmatch(value):
        number, unit = float(length[1]), length[2]
        if name == "opacity":
            return number / (100 if unit == "%" else 1) <= _FAINTEST
        pixels = number * _PIXELS.get(unit, 16.0)
        if name in ("left", "top", "text-indent"):
            return pixels <= _OFF_SCREEN_PIXELS
        return name.endswith(("font-size", "height", "width")) and 0 <= pixels < _SMALLEST_PIXELS
    return (name, value) in {
        *(("display", "none"), ("visibility", "hidden"), ("visibility", "collapse"), ("overflow", "hidden")),
        *(
            ("position", "absolute"),
            ("position", "fixed"),
            ("position", "relative"),
            ("transform", "scale(0)"),
        ),
    }


def _colour(value: str | None) -> Colour | None:
    if value is None or value in ("inherit", "unset"):
        return None
    if digits := _HEX.fullmatch(_NAMED_COLOURS.get(value, value)):
        pairs = digits[1] if len(digits[1]) > 4 else "".join(digit * 2 for digit in digits[1])
        channels = [float(byte) for byte in bytes.fromhex(pairs)]
    elif value.startswith("rgb") and value.endswith(")"):
        channels = [
            float(number) * (2.55 if unit == "%" else 255 if at == 3 else 1)
            for at, (number, unit) in enumerate(_LENGTH.findall(value))
        ]
    else:
        return UNKNOWN
    if len(channels) == 4 and channels[3] <= _FAINTEST * 255:
        return TRANSPARENT
    if len(channels) < 3 or min(channels[3:], default=255) < 250:
        return UNKNOWN
    return tuple(min(255, round(channel)) for channel in channels[:3])
