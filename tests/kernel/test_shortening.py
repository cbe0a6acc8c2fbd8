from hypothesis import given, settings
from hypothesis import strategies as st

from wakeful.kernel import codec
from wakeful.kernel.model.webhook import shortened

TEXTS = st.builds(lambda text, times: text * times, st.text(max_size=5), st.integers(1, 200))
VALUES = st.recursive(
    st.none() | st.integers(-(10**18), 10**18) | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=20), inner),
    max_leaves=25,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(VALUES, st.integers(64, 2000))
def test_a_value_fits_and_is_whole_or_marked(value, room):
    short = shortened(value, room)
    assert len(codec.to_bytes(short)) <= room
    assert short is value if len(codec.to_bytes(value)) <= room else "[cut: " in codec.dumps(short)


def test_small_members_stay_whole_and_large_ones_share_the_rest():
    short = shortened(
        {"issue": {"body": "b" * 9000, "number": 7}, "diff": "d" * 9000, "action": "opened"}, 1000
    )
    assert (list(short), short["action"], short["issue"]["number"]) == (
        ["issue", "diff", "action"],
        "opened",
        7,
    )
    for text in (short["issue"]["body"], short["diff"]):
        assert len(text) > 400 and text.endswith("[cut: 9,000 characters in all]")
