"""Judging the words around a value: whether they explain it, or take it back."""

import re

# Words that only introduce a value. They are listed, since no list of negations would ever be complete.
LEAD_IN = re.compile(
    r"""(?:
        (?:i'd|i'll|i'm|it's|i|we|it|my|our|the|would|should|will|must|be|is|was|so|thus|therefore|hence|
        think|believe|say|choose|pick|select|vote|recommend|maintain|(?:go|stay|stick)(?:ing)?\ with|
        for(?!\ -?\d)|to(?!\ -?\d)|
        final|correct|right|best|answer|option|choice|letter|verdict|decision|label|position|result|
        clearly|definitely|probably|most\ likely|likely|still|
        la\ respuesta(?:\ correcta)?\ es|la\ (?:bonne\ )?réponse\ est|die\ (?:richtige\ )?antwort\ (?:ist|lautet)|
        opción|opção|opzione|antwort|respuesta|réponse|вариант|ответ)[ :,]+
        |(?:正确|最终)?答案[是为為]?[ :]*|答えは[ :]*|选项?[ :]*
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# What begins a remark after a value.
REMARK = r"(?:[,.:;!]+(?: |\Z)| \(| - | ?— ?| (?=(?:because|since|as|given)\b))"

_REASON = re.compile(r"\W*(?:because|since|as(?! well)|given|which|weil|porque|car|parce|因为)\b", re.IGNORECASE)
_RETRACTION = re.compile(
    r"""\b(?:wait(?=\s*[,.!:—-]|\ no)|actually|correct(?:ion|ing)|oops|sorry|scratch\ that|i\ meant?|or\ rather|
        make\ that|on\ (?:second\ thoughts?|reflection)|my\ (?:mistake|error)|
        i\ (?:was\ wrong|made\ an?\ (?:mistake|error))|
        think\ not|(?:that|this|which|it)(?:'s|\ is|\ was|\ would\ be|\ seems)
        \ (?:wrong|incorrect|impossible|not\ (?:right|correct))|
        (?:that|this)\ can(?:'t|not)\ be|let\ me\ re\w+|just\ kidding|should\ (?:be|read)\W+(?:\d+|(?-i:[A-Z])\b)|
        (?:i|we)\ (?:can(?:'t|not)|do(?:n't|\ not))\ (?:tell|say|know|decide|determine|answer))(?!\w)
        |\A\W*(?:wrong|incorrect|ruled\ out|eliminated|rejected|or\ not)\W*\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_ALTERNATIVE = re.compile(
    r"""\b(?:or|either|maybe|perhaps|possibly|probably|alternatively|also|if|unless|otherwise|depend\w*|assuming|
        but|however|though|although|instead|could|might|no(?=\s*[,.!:—-])|oder|ou|o|или)\b|或|または|[?→]|->""",
    re.IGNORECASE | re.VERBOSE,
)


def retracts(text: str) -> bool:
    """Whether the text takes back what came before it."""
    return bool(_RETRACTION.search(text.replace("’", "'")))


def casts_doubt(text: str) -> bool:
    """Whether the text takes back what came before it, or offers something else beside it."""
    return retracts(text) or bool(_ALTERNATIVE.search(text))


def gives_reason(remark: str) -> bool:
    """Whether the remark is one clause that says why. It may then name other values without offering them."""
    reason = _REASON.match(remark)
    if not reason:
        return False
    further = re.search(r"[.;] .|\b(?:but|though|although|however|unless|otherwise)\b|, or\b", remark[reason.end() :])
    return not further
