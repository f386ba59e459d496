import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchjudge.judge.model.review import parse_review
from support.model_server import review

GOOD, DRAFT = json.dumps(review(7)), json.dumps(review(10))


@pytest.mark.parametrize(
    "text",
    [
        GOOD,
        json.dumps(dict(reversed(review(7).items())), indent=2),
        f"```json\n{GOOD}\n```",
        f'It changes {{"a": 1}} and {{b}}.\n{GOOD}\nThat is all {{.',
        f"<think>Perhaps {DRAFT}</think>{GOOD}",
        f"Perhaps {DRAFT}</think>{GOOD}",
        f'The form is {{"questions": ...}}, so:\n{GOOD}',
        GOOD.replace("On correctness.", "It strips </think>\nfrom text."),
    ],
)
def test_a_whole_object_is_found_among_fences_and_reasoning(text):
    assert parse_review(text).scores.correctness == 7


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no JSON object"),
        (f"<think>Perhaps {DRAFT}", "outside its reasoning"),
        (f"Perhaps {DRAFT}</think>I cannot say.", "outside its reasoning"),
        (f"The patch says {DRAFT}. I say {GOOD}", "disagree"),
        (f"The patch says {DRAFT}. I say {GOOD[:-9]}", "not valid JSON"),
        (GOOD.replace('"score": 7', '"score": "7"'), "valid number"),
        (GOOD.replace('"score": 7', '"score": true'), "valid number"),
        (GOOD.replace('"score": 7', '"score": NaN'), "score"),
        (GOOD.replace('"score": 7', '"score": 70'), "less than or equal to 10"),
        (GOOD.replace('"score": 7', '"score": 1, "score": 7'), "twice"),
        (GOOD.replace('"completeness"', '"other"'), "completeness: Field required"),
        ('{"questions":' * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_anything_else_is_refused_with_the_reason(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse_review(text)


@given(st.integers(0, len(GOOD) - 1))
def test_no_cut_off_reply_is_ever_mended(length):
    with pytest.raises(ValueError, match="JSON"):
        parse_review(GOOD[:length])


def test_a_review_with_half_a_surrogate_pair_is_refused_in_words_that_can_be_saved():
    with pytest.raises(ValueError, match="surrogates") as refusal:
        parse_review(GOOD.replace("On correctness.", r"On \ud800."))
    assert str(refusal.value).isascii()
    assert (
        parse_review(GOOD.replace("On correctness.", r"\ud83d\ude00")).dimensions.correctness.reasoning == "\U0001f600"
    )
