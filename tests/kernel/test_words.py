"""What counts as the same word."""

import unicodedata

import pytest

from wakeful.kernel.state.rows import SeriesRow
from wakeful.kernel.state.words import Search, terms_in


def finds(search, prompt):
    """As the check of a row says, with which the index must agree."""
    row = SeriesRow._make([""] * len(SeriesRow._fields))._replace(id="id", prompt=prompt)
    found = Search(search).finds(row)
    indexed = all(
        any(term.startswith(each) for term in terms_in(prompt)) for each in Search(search).beginnings
    )
    assert indexed or not found
    return found


@pytest.mark.parametrize(
    ("search", "prompt"),
    [
        ("ÜBERSICHT", "die Übersicht"),
        ("istanbul isparta", "İstanbul, \u0131sparta"),
        ("οδος", "ΟΔΟΣ"),
        ("счет", "Проверь СЧЁТ"),
        ("file", "\ufb01le"),
        ("api", "\uff21\uff30\uff29を確認"),
        ("かくにん", "APIをかくにんする"),
        ("ガイド", "ｶﾞｲﾄﾞ"),
        ("แจ้งหนี้", "ตรวจใบแจ้งหนี้"),
        ("청구서", "청구서를 확인"),
        ("किताब", "यह किताबें"),
        ("🚀", "ship🚀it"),
        ("example com", "see https://example.com/a"),
    ],
)
def test_a_word_is_found_in_any_case_and_normal_form(search, prompt):
    for one in ("NFC", "NFD"):
        for other in ("NFC", "NFD"):
            assert finds(unicodedata.normalize(one, search), unicodedata.normalize(other, prompt))


@pytest.mark.parametrize(
    ("search", "prompt"),
    [("view", "review"), ("ताब", "किताब"), ("发票", "票发"), ("a b", "a"), ("?", "why?"), ("🚀", "🔥")],
)
def test_other_words_are_not(search, prompt):
    assert not finds(search, prompt)


def test_the_longest_run_of_combining_marks_is_one_word():
    assert terms_in("a" + "\u0316\u0301" * 130_000) == {"a"}
