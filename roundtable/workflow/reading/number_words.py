"""The words and signs that go with numbers."""

import re

CURRENCY = (
    r"(?:(?-i:[A-Z]{0,3})\$|[¢£¤¥฿\u20a0-\u20c0]|(?-i:USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|BRL|KRW|Rs\.?|RM|Rp))"
)
_SCALE_WORDS = {
    2: "hundred 百",
    3: "thousand thousands tausend tsd tusen duizend tys nghìn тысяч тысячи тысяча тыс ألف 千 천",
    4: "万 萬 만",
    5: "lakh lakhs lac lacs लाख",
    6: "million millions mln mio millionen millones millón milhões milhão milioni miljoen milyon triệu"
    " млн миллион миллиона миллионов مليون εκατομμύρια מיליון",
    7: "crore crores करोड़",
    8: "亿 億 억",
    9: "billion billions bn bln mrd milliard milliards milliarde milliarden miliardi bilhões млрд مليار",
    12: "trillion trillions",
}
# The power of ten that each word stands for.
SCALES = {word: power for power, words in _SCALE_WORDS.items() for word in words.split()}
# These are scales only after money: 300 K is a temperature, and 5 m a length.
MONEY_SCALES = {"mm": 6, "mn": 6, "tn": 12, "cr": 7, "k": 3, "m": 6, "b": 9, "t": 12}
# Any other single letter after a number may be a variable, as in 2x or 3i.
UNIT_LETTERS = frozenset("mgshdltLVAWNJCFTHμ")

_ONES = "one|two|three|four|five|six|seven|eight|nine"
_SMALL = f"zero|{_ONES}|ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
SMALL_NUMBERS = {word: value for value, word in enumerate(_SMALL.split("|"))}
SMALL_NUMBERS |= {word: 10 * tens for tens, word in enumerate(_TENS.split("|"), start=2)}
# Before other words, "one" is more often a pronoun or an article than a count.
_SPELLED = re.compile(
    rf"\b(?!one (?!and a half|{'|'.join(SCALES)})\w)"
    rf"(?:({_TENS})(?:[ -]({_ONES}))?|({_SMALL}))\b(?! of\b|-)",
    re.IGNORECASE,
)

# Straight after a number, these may multiply or divide it, or be what it counts: "4 score" is 80, or 4.
MAY_BE_FACTOR = re.compile(
    r"""[ ](?:score|(?:great[ ])?gross|myriads?|brace|tens|googols?|[a-z]{1,9}illion(?:th)?s?|
        dutzend|douzaines?|docenas?|dúzias?|dozzin[ae]|дюжин\w*|
        (?:times|to[ ]the)[ ][b-z]|(?:divided|multiplied)[ ]by|raised[ ]to|et[ ]demie?|y[ ]medi[oa]|e[ ]mezz[oa]|
        (?:eleven|twelf|[a-z]{3,5}teen|[a-z]{3,6}tie)ths|
        (?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|[a-z]{3,5}teen|[a-z]{3,6}tie|hundred|thousand)th
        (?![ -](?!of\b)\w))\b""",
    re.IGNORECASE | re.VERBOSE,
)
# Words that make a number next to them a bound, a part, a multiple or no answer at all.
CHANGES_VALUE = re.compile(
    rf"""\b(?:{"|".join(word for word in (*SCALES, *SMALL_NUMBERS) if word.isascii())}|
        dozens?|gross(?!\ \w)|thou|hundreds|grand|mil|mille|mill|bil|
        [mb]i[l]+[ij]?[oóaõh]\w*(?<!hms)(?<!mps)(?<!mp)(?<!res)|quadrillion|
        тыс\w*|милли[оа]\w*|ribu|juta|bin|tỷ|half|halves|thirds?|quarters?|(?:four|fif|six|seven|eigh|nin|ten)ths|
        (?:hundred|thousand)ths?|twice|double|pi|tau|sqrt|root|factorial|power|repeating|recurring|plus|minus|negative|
        (?:arc)?(?:sin|cos|tan)h?|log|ln|exp|xy|xz|yz|ab|unlikely|fails|
        below|above|under|over(?!\ (?:the|a|all)\b)|least|most|minimum|maximum|max|up\ to|upwards|between|
        onwards|(?:upper|lower)\ (?:bound|limit)|placeholder|
        loss|deficit|decrease|bce?|
        binary|hex\w*|octal|base|wrong|incorrect|missing|unknown|insufficient|undefined|tempting|
        nicht|kein\w*|mindestens|höchstens|pas|menos|más|moins|не|более|менее|
        of\ meer|eller|lub|أو|falsch|faux|incorrect[oa]|неверно|unter|bajo)\b
        |[π∞√万萬亿億千百兆만억천半不多超]|以[上下]|分之|未満|ではない|이[상하]|미만|아[님니]""",
    re.IGNORECASE | re.VERBOSE,
)


def with_digits(text: str) -> str:
    """The text with English numbers below a hundred, and "and a half", in digits."""
    text = _SPELLED.sub(lambda match: str(sum(SMALL_NUMBERS[word.lower()] for word in match.groups() if word)), text)
    return text.replace(" and a half", " 1/2")
