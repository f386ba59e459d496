"""The words of a text that say what it is about, in a form in which prose and code can be compared."""

import re
from functools import lru_cache

from patchjudge.code.patterns import words

_ENGLISH = """
    able about above according actual actually add additional after again against all allow almost along already also
    although always among and another any anymore anyone anything anyway appear apply appreciate approach are aren
    around ask assume available avoid away back bad basic basically because become been before begin behave behavior
    behaviour being believe below best better between big bit both break bring broken but came can cannot care case
    cause certain change clear come common complete consider consistent contain continue correct could couldn create
    current deal definitely depend describe description desired detail determine did didn different direct discuss
    discussion does doesn doing don done down due during each early easy either else empty end enough ensure entire
    especially etc even ever every everything exact example exist expect explain explicit extra fact fail failure far
    few final find fine first fix follow for found four from full further general get give given going good got great
    guess had handle happen happy hard has hasn have haven having hello help her here high him his hope how however idea
    implement implementation important improve include incorrect indeed information inside instead intend into
    introduce invalid isn issue its itself just keep kind know known large last later latest lead least leave less let
    like likely little long look lot low made main make many may maybe mean mention might mind minimal miss more most
    much multiple must necessary need never new next nice non normal not note nothing notice now obvious occur off
    often old once one only open original other otherwise our out over own part particular people per perhaps place
    please point possible present pretty prevent previous probably problem produce proper propose provide put question
    quite rather real reason recent relate relevant remove report reproduce require result right run said same say
    second see seem seen several shall she should shouldn show shown side similar simple simply since single small
    solution solve some someone something sometimes soon sorry special specific specify start step still such suggest
    support suppose sure take tell than thank that the their them then there therefore these they thing think third
    this those though thought three through thus time together too top tried try turn two under understand unexpected
    unless until upon use used useful user using usual valid various very via want was wasn way well went were what
    whatever when where whether which while who whole why will wish with within without won work workaround would
    wouldn wrong yes yet you your
"""
_CODE = """
    abstract append arg args argument array assert async attr attribute auto await bar base baz bin bool boolean bug
    build byte call catch char check class cls code com commit const context copy core cpp ctx data debug def default
    define del dict doc double elif endif enum env environment equal err error except exception export extend false
    feature file finally float fmt foo func function getattr git github global hasattr html http https ifdef impl import
    index info init input install instance instanceof int interface internal isinstance item java key kwargs lambda len
    length lib library line linux list local log master max message method min mod module msg mut name nil none null num
    number obj object option org output package param parameter pass patch path php pip pkg print private project
    protected pub public pull python raise range ref release repo repr request res ret return ruby rust script self set
    site size source src static std str string struct super switch sys system test text throw tmp traceback true tuple
    type typeof undefined update usr util val value var variable version void windows www yield
"""
_NAME = re.compile(r"\w+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]")
_ENDING = re.compile(r"(?:ations?|ions?|ings?|ers?|ors?|ed|ies|es|ly|(?<!s)s|e|y)$")
_SHORTEST = 3
_LONGEST = 60
"""Anything longer is data."""


def parts(text: str) -> list[str]:
    """`parseHTTPDate` is `parse`, `http` and `date`. A letter outside ASCII is a part by itself."""
    return [part.lower() for part in _PART.findall(text)]


def stem(word: str) -> str:
    """The same for `parse`, `parser` and `parsing`."""
    for _ in range(2):
        shorter = _ENDING.sub("", word)
        word = shorter if len(shorter) >= _SHORTEST else word
    return word[:-1] if len(word) > _SHORTEST and word[-1] == word[-2] else word


_COMMON_ENGLISH = frozenset(map(stem, words(_ENGLISH)))
_COMMON = _COMMON_ENGLISH | frozenset(map(stem, words(_CODE)))


def terms(text: str) -> frozenset[str]:
    """The stems that are not common in all English or all code, and each compound name whole, as `a_b`."""
    return frozenset().union(*(_terms_of(name) for name in set(_NAME.findall(text)) if len(name) <= _LONGEST))


@lru_cache(maxsize=50_000)
def _terms_of(name: str) -> frozenset[str]:
    if not name.isascii():
        return frozenset({name.lower()})
    stems = [stem(part) for part in parts(name)]
    telling = {one for one in stems if len(one) >= _SHORTEST and one not in _COMMON}
    if len(stems) > 1 and not name.endswith(("Error", "Exception")):
        telling.add("_".join(stems))
    return frozenset(telling)


def english_share(text: str) -> float:
    """How many of its distinct words are common English ones."""
    every = {stem(part) for part in set(parts(text)) if len(part) <= _LONGEST}
    return len(every & _COMMON_ENGLISH) / max(len(every), 1)
