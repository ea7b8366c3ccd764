import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from evaluators.statistics import wilson_interval


@given(st.integers(0, 500), st.integers(0, 500))
def test_the_interval_is_scipys_and_holds_the_rate(passed, failed):
    total = max(passed + failed, 1)
    expected = binomtest(passed, total).proportion_ci(method="wilson")
    low, high = wilson_interval(passed, total)
    assert (low, high) == pytest.approx((expected.low, expected.high))
    assert 0 <= low <= passed / total <= high <= 1


def test_nothing_measured_rules_nothing_out():
    assert wilson_interval(0, 0) == (0, 1)
