"""What a search takes for words. Every store indexes and compares these, so all of them agree."""

import re

# These tables never change. A word that one Python has indexed is therefore found, and erased, by any other.
from unicodedata import ucd_3_2_0 as unicode

from .rows import SeriesRow

SHORTEST_ID = 12  # characters of an id's beginning that a search takes for one
LONGEST = 24  # characters of a word that are indexed

# Scripts that put no space between words: Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
_UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_EMOJI = re.compile("[\u2600-\u27bf\U0001f000-\U0001faff]")
_IGNORED = re.compile("[\u00ad\u0300-\u036f\u200c\u200d\ufe00-\ufe0f]")  # accents, and what cannot be seen
# Normalising takes quadratic time in a run of combining marks, so a run that no language has is broken up.
_MANY_MARKS = re.compile(r"[\W\uff9e\uff9f]{30}")


class _Replacements(dict[int, str]):
    """For `str.translate`."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicode.category(character)
        if _IGNORED.match(character):
            replacement = ""
        elif _EMOJI.match(character):
            replacement = f" {character} "
        elif category[0] in "LMN" or category == "Cn":  # Cn: newer than the tables
            replacement = character.replace("\u0131", "i")  # Turkish has I as its capital
        else:
            replacement = " "
        self[code] = replacement
        return replacement


_REPLACEMENTS = _Replacements()


def folded(text: str) -> str:
    """Its words, with spaces between them, and with no difference left of case, accent or normal form."""
    if text.isascii():
        return text.lower().translate(_REPLACEMENTS)
    text = unicode.normalize("NFKD", _MANY_MARKS.sub(r"\g<0> ", text))
    return _UNSPACED_RUN.sub(r" \g<0> ", text.casefold().translate(_REPLACEMENTS))


def _pairs(run: str) -> list[str]:
    """Each character with the next. The last stands alone, so that every one of them begins a term."""
    return [run[start : start + 2] for start in range(len(run))]


def terms_in(text: str) -> set[str]:
    """What an index holds for this text."""
    text = folded(text)
    if text.isascii():
        return {word[:LONGEST] for word in text.split()}
    terms = {word[:LONGEST] for word in _UNSPACED_RUN.sub("", text).split()}
    return terms.union(*map(_pairs, _UNSPACED_RUN.findall(text)))


def text_of(name: str, session: str, prompt: str) -> str:
    """What is searched for words. An id is not, since its digits would match most short numbers."""
    return f"{name} {session} {prompt}"


class Search:
    """A series matches by its id, or if each word of the search begins one of its own.

    In a script without spaces, a word may begin anywhere.
    """

    def __init__(self, search: str) -> None:
        terms = terms_in(search)
        needed = (term for term in terms if not any(other.startswith(term) for other in terms - {term}))
        # A text that matches has a term that begins with each of these. The longest is likely the rarest.
        self.beginnings = sorted(needed, key=lambda term: (-len(term), term))
        self.id = re.sub(":[0-9]+$", "", search)  # a run's key finds its series
        ids = {self.id, *(kind + self.id.lower() for kind in ("", "recur_", "sched_"))}
        self.id_beginnings = tuple(sorted(each for each in ids if len(each) >= SHORTEST_ID))
        self._words = [word if _UNSPACED_RUN.match(word) else " " + word for word in folded(search).split()]

    def finds(self, row: SeriesRow) -> bool:
        if row.id == self.id or str(row.id).startswith(self.id_beginnings):
            return True
        text = " " + folded(text_of(row.name, row.session, row.prompt))
        return bool(self._words) and all(word in text for word in self._words)
