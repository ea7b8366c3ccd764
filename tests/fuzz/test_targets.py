"""A short, seeded turn of the fuzzer's targets, and everything that it ever found."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz import targets

CRASHES = sorted((Path(__file__).parent / "crashes").glob("*"))


@pytest.mark.parametrize("path", CRASHES, ids=lambda path: path.name)
def test_what_once_crashed(path):
    targets.run(path.read_bytes())


@settings(max_examples=200)
@given(st.binary(min_size=12, max_size=100))
def test_damaged_recordings_convert(plan):
    targets.convert(targets.damaged(plan))


@settings(max_examples=200)
@given(st.binary(min_size=30, max_size=130))
def test_any_tree_of_real_spans_converts(plan):
    targets.convert(targets.grafted(plan))
