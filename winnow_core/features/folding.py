"""Folds disguised letters to the plain word that a reader sees, and names the disguises."""

import unicodedata

import pcre2

_INVISIBLE = "[\\p{Cf}\u034f\u115f\u1160\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0]"
# Marks that strike through or pile up on a Latin letter, and that no language composes with it.
_DECORATION = "(?<=[A-Za-z])[\u0300-\u036f\u20d0-\u20ff]+"
_FANCY = "[\U0001d400-\U0001d7ff\uff21-\uff3a\uff41-\uff5a\u24b6-\u24e9\U0001f130-\U0001f189]"

_LOOK_ALIKES = str.maketrans(
    "аеорсухіјѕԁԛԝһӏкпгтАВЕКМНОРСТУХІЈЅοανικρτυεχΑΒΕΖΗΙΚΜΝΟΡΤΥΧօսոᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢɑɡ",
    "aeopcyxijsdqwhlknrtABEKMHOPCTYXIJSoavikptuexABEZHIKMNOPTYXounabcdefghijklmnoprstuvwyzag",
)
# Letters in black circles and squares, which Unicode gives no plain form.
_LOOK_ALIKES |= {first + at: ord("A") + at for first in (0x1F150, 0x1F170) for at in range(26)}
_ALIKE = "".join(map(chr, _LOOK_ALIKES))
_NEVER_A_SCRIPT = "[\u1d00-\u1d22\U0001f150-\U0001f189]"

_invisible = pcre2.compile(f"{_INVISIBLE}+")
_invisible_in_word = pcre2.compile(f"(?<=[A-Za-z])(?!\xad){_INVISIBLE}++[A-Za-z]")
_decoration = pcre2.compile(_DECORATION)
_fancy = pcre2.compile(_FANCY)
_alike = pcre2.compile(f"[{_ALIKE}]")
_mixed_word = pcre2.compile(
    rf"(?<!\pL)(?=[{_ALIKE}]{{0,40}}(?:[A-Za-z]|{_NEVER_A_SCRIPT}))[A-Za-z]{{0,40}}+[{_ALIKE}][A-Za-z{_ALIKE}]{{0,40}}+(?!\pL)"
)
_apostrophe = pcre2.compile("[\u2018\u2019]")
# Punctuation and symbols beyond ASCII end a word, as ASCII ones do.
_symbol = pcre2.compile(r"(?![\x00-\x7f])[^\pL\pM\pN\pZ]")
_space = pcre2.compile("[\u0085\u1680\u2028\u2029]")


def fold(text: str) -> tuple[str, list[str]]:
    """The plain text, and a word for each kind of disguise that was in it."""
    if text.isascii():
        return text, []
    disguises = []
    if _invisible_in_word.search(text):
        disguises.append("zero-width")
    if _fancy.search(text):
        disguises.append("fancy-letters")
    text = unicodedata.normalize("NFKC", _invisible.sub("", text))
    text, marks = _decoration.subn("", text)
    if marks:
        disguises.append("stacked-marks")
    if _alike.search(text):
        text, words = _mixed_word.subn(lambda word: word[0].translate(_LOOK_ALIKES), text)
        if words:
            disguises.append("look-alikes")
    return _symbol.sub(r" \g<0> ", _space.sub(" ", _apostrophe.sub("'", text))), disguises
