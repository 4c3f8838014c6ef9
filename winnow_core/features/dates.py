"""Takes dates and times out of text, so that "Feb" can never come to mean spam.

English, German, French, Spanish, Chinese and Japanese. A word that is also something else (may, march, sat,
German "So") goes only where its neighbours or its capital show it to be a date. Every repeat is bounded, so
the time is linear in the text. The pattern reads UTF-8 bytes whose only white space in a line is one blank.
"""

from itertools import groupby

import pcre2

_MONTHS = """
    january february april june july august september october november december
    jan feb apr jun jul aug sep sept oct nov dec
    januar jänner februar märz maerz mrz mär mai juni juli oktober dezember okt dez
    janvier février fevrier mars avril juin juillet août aout septembre octobre novembre décembre decembre
    janv févr fév fevr avr juil déc
    enero febrero marzo abril mayo junio julio agosto septiembre setiembre octubre noviembre diciembre
    ene abr dic
"""
_WEEKDAYS = """
    monday tuesday wednesday thursday friday saturday sunday tue tues thu thur thurs fri
    mondays tuesdays wednesdays thursdays fridays saturdays sundays
    montag dienstag mittwoch donnerstag freitag samstag sonnabend sonntag
    lundi mardi mercredi jeudi vendredi samedi dimanche
    lunes martes miércoles miercoles jueves viernes sábado sabado domingo
"""
_DOUBTFUL_MONTHS = "may march mar ago"
_DOUBTFUL_WEEKDAYS = (
    "mon wed sat sun mo di mi do fr sa so lun mar mer jeu ven sam dim mié mie jue vie sáb sab dom"
)
_ZONES = """
    z ut utc gmt bst wet west cet cest eet eest mez mesz msk ist jst kst sgt hkt aest aedt nzst nzdt
    est edt cst cdt mst mdt pst pdt et ct mt pt
"""
_BEFORE_A_MONTH = "in of since until till by from last next early late mid during before after through for on"
_BEFORE_A_VERB = "i we you he she it they that this which who"
_AFTER_MAY = "i we you he she it they the this your our my all god be have not also"
_AFTER_MARCH = "on with for against to forward"


def _any_of(words: str) -> str:
    """The words as a tree of alternatives, which is several times faster to match than a list."""

    def tree(endings: list[str]) -> str:
        branches = [
            _either_case(first) + tree([ending[1:] for ending in group]) if first else ""
            for first, group in groupby(endings, key=lambda ending: ending[:1])
        ]
        return branches[0] if len(branches) == 1 else f"(?:{'|'.join(reversed(branches))})"

    return tree(sorted(set(words.split())))


def _either_case(letter: str) -> str:
    return letter if letter.isascii() or letter == letter.upper() else f"(?:{letter}|{letter.upper()})"


# Latin letters beyond ASCII start with the bytes C3 to C5.
_START = r"(?<![a-z])(?<![\xc3-\xc5][\x80-\xbf])"
_END = r"(?![a-z\xc3-\xc5])"

_DAY = r"(?:[12]\d|3[01]|0?[1-9])(?!\d)"
_MONTH = r"(?:1[0-2]|0?[1-9])(?!\d)"
_YEAR = r"(?:19[7-9]|20\d)\d(?!\d)"
_ANY_YEAR = r"(?:19|20)?\d\d(?!\d)"
_ORDINAL = rf"(?:[ ]?(?:st|nd|rd|th|er|º){_END}|o{_END})"
_GAP = r"[ ]?[-/.][ ]?"
_HOUR = r"(?:2[0-4]|[01]?\d)"
_NOON = rf"[ ]?(?:[ap][ ]?\.?[ ]?m{_END}|uhr{_END}|o'clock|heures?{_END}|horas?{_END}|h{_END})"
_ZONE = rf"""(?:[ ]?{_any_of(_ZONES)}{_END})? (?:[ ]?[-+][ ]?[01]\d:?[0-5]\d(?![\d:]) | (?<=[tc])[-+]\d\d?)?
    (?:[ ]?\([ ]?(?:[a-z]{{1,4}}t|utc|mes?z|msk|[-+]\d\d)[ ]?\))?"""
_TIME = rf"""(?: {_HOUR}[ ]?:[ ]?[0-5]\d (?:[ ]?:[ ]?[0-6]\d(?:[.,]\d{{1,9}})?)? (?!\d) (?:{_NOON})?
    | {_HOUR}[ ]?h[ ]?[0-5]\d(?!\d) | {_HOUR}(?:\.[0-5]\d)?{_NOON} ) {_ZONE}"""
_PACKED_TIME = r"[-_t]?[0-2]\d[-.]?[0-5]\d(?:[-.]?[0-5]\d\d{0,6})?z?"
_NUMERIC = rf"""(?: {_YEAR}(?:{_GAP}|_){_MONTH}(?:(?:{_GAP}|_){_DAY})? (?:t{_TIME}|{_PACKED_TIME})?
    | 20\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01]) (?:{_PACKED_TIME})?
    | {_DAY}{_GAP}{_DAY}{_GAP}{_ANY_YEAR} | \d\d[-/]{_MONTH}[-/]{_DAY} | {_MONTH}{_GAP}{_YEAR}
    | {_DAY}[ ]?/[ ]?{_DAY} | {_DAY}\.{_MONTH}\. | [12]\d{{9}}(?:\d{{3}})? | {_YEAR}
    ) (?!\d|\.\d)"""

_NAME = rf"(?:{_any_of(_MONTHS)}|{_any_of(_DOUBTFUL_MONTHS)}(?![ ](?:be|have|not){_END})){_END}"
_THEN_YEAR = (
    rf"(?:[ ]?[.,]?[ ]?(?:del?[ ]|of[ ]|[-/])?{_YEAR} | [ ]?[-/'][ ]?\d\d(?![\d:]) | [ ]?\d\d(?=[ ]\d\d?:))"
)
_DAYS = rf"{_DAY}(?![ ]?:[ ]?\d){_ORDINAL}? (?:[ ]?(?:-|–)[ ]?{_DAY}(?![ ]?:){_ORDINAL}?)?"
_DAY_FIRST = rf"{_DAYS} \.?[ ]?(?:of[ ]|de[ ]|[-/][ ]?)? (?&name) (?&then_year)?"
_NAME_FIRST = rf"""(?&name) (?: \.?[ ]?[-/]?(?:the[ ])?{_DAYS} (?&then_year)? | (?&then_year) )
    | {_any_of(_MONTHS)}{_END}"""
_AFTER_PREPOSITION = "|".join(rf"\b{word}[ ]" for word in _BEFORE_A_MONTH.split())
_AFTER_SUBJECT = "|".join(rf"\b{word}[ ]" for word in _BEFORE_A_VERB.split())
_MAY_OR_MARCH = rf"""(?=ma(?:y|rch){_END}) (?: (?<={_AFTER_PREPOSITION}|mid-)ma(?:y|rch)
    | (?<![a-z,][ ])(?-i:May)(?![ ]{_any_of(_AFTER_MAY)}{_END})
    | (?<![a-z,][ ])(?-i:March)(?![ ]{_any_of(_AFTER_MARCH)}{_END})
    | (?<=[a-z,][ ])(?<!{_AFTER_SUBJECT})(?-i:Ma(?:y|rch)(?![ ](?:Be|Have|Not)\b))
    | (?<=\bthis[ ])(?-i:Ma(?:y|rch)) )"""
_WEEKDAY = rf"""(?: {_any_of(_WEEKDAYS)} | (?-i:Mon|Wed|Sat|Sun|Mar) ){_END} (?:\.(?=,|[ ]\d))?
    | {_any_of(_DOUBTFUL_WEEKDAYS)}{_END}
        \.?(?=[ ]?,?[ ](?:den[ ])?(?:(?&numeric)|(?&day_first)|(?&name)[ ]\d))"""

_HAN_NUMBER = rf"(?:\d{{1,4}}|{_any_of('〇 零 一 二 两 三 四 五 六 七 八 九 十')}{{1,4}})[ ]?"
_HAN_DAY = _any_of("一 二 三 四 五 六 日 天")
_JAPANESE_DAY = _any_of("月 火 水 木 金 土 日")
_HAN = rf"""(?:{_HAN_NUMBER}年[ ]?)? {_HAN_NUMBER}月 (?:份|[ ]?{_HAN_NUMBER}(?:日|号|號))?
    | \d{{4}}年 | \d\d?日
    | (?:上午|下午|晚上|凌晨|午前|午後)? \d\d?(?:点|點|时|時)(?:半|\d\d?分(?:\d\d?秒)?)?
    | (?:上午|下午|午前|午後)(?=[ ]?\d)
    | (?:星期|周|週|礼拜|禮拜){_HAN_DAY} | {_JAPANESE_DAY}曜(?:日)? | \({_JAPANESE_DAY}\)"""

_PIECE = rf"""(?=\d)(?<![\d$])(?<!\d\.)(?<!\$[ ])
        (?: (?=\d++[ ]?[\xe5-\xe9])(?&han) | (?&day_first) | (?&numeric)
        | {_TIME} | {_DAY}(?:st|nd|rd|th){_END} )
    | (?=[a-z]){_START} (?: {_NAME_FIRST} | {_WEEKDAY} | {_MAY_OR_MARCH} )
    | (?=[\xe4-\xe9(])(?&han)"""
_RUN = r"(?&piece) (?:[ ]?,?[ ]?(?:(?:at|um|à|a[ ]las?|den|the)[ ])?(?&piece)){0,6}"

# Calling the parts above is slow. So the scan leaps from word to word, and calls them where a date may start.
_NAMES = f"{_MONTHS} {_WEEKDAYS} {_DOUBTFUL_MONTHS} {_DOUBTFUL_WEEKDAYS}"
_FIRST_HAN = _any_of("零 一 二 两 三 四 五 六 七 八 九 十 上 下 晚 凌 午 星 周 週 礼 禮 月 火 水 木 金 土 日")
_NO_DATE = r"\d++\.\d++\.\d++\.\d++"  # IP addresses, which fill the headers
_SCAN = rf"""(?: (?={_any_of(_NAMES)}{_END} | \d | {_FIRST_HAN} | \(\W\W\W\)) (?!{_NO_DATE})
        (?:(?<![ ])(?<unspaced>))? {_RUN} [ ]?
    | (?:[a-z]++|{_NO_DATE}|\d++|[\xc0-\xff][\x80-\xbf]*+) [^a-z\d\xc0-\xff(]*+ (*SKIP)(*FAIL) )
    (?(DEFINE) (?<piece>{_PIECE}) (?<name>{_NAME}) (?<then_year>{_THEN_YEAR}) (?<day_first>{_DAY_FIRST})
        (?<numeric>{_NUMERIC}) (?<han>{_HAN}) )"""

# Verbose mode would take the byte 85 inside a Han character for white space.
_dates = pcre2.compile(
    "".join(_SCAN.replace("[ ]", r"\x20").split()).encode(), pcre2.IGNORECASE | pcre2.ASCII
)


def without_dates(text: bytes) -> bytes:
    """The text with one blank for each date or time and the blanks beside it."""
    cleaned: bytes = _dates.sub(b"${unspaced:+ :}", text)
    return cleaned
