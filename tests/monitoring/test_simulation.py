"""The benchmark's traffic is what it claims to be, and a small run of it meets the goals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.alerting import AGENT, CORRELATION, SWING, detection, onsets, shipped
from benchmarks.alerting_traffic import DAY, Scenario, Traffic


@settings(max_examples=10)
@given(correlation=st.floats(0, 1), pass_rate=st.floats(0.5, 0.9))
def test_traffic_has_the_rates_and_the_correlation_asked_for(correlation, pass_rate):
    counts = Traffic(Scenario(100, correlation), DAY, np.random.default_rng(0)).verdicts(pass_rate)
    verdicts, pairs = (
        (counts.passes + counts.fails).sum(),
        (counts.pass_pass + counts.pass_fail + counts.fail_fail).sum(),
    )
    assert verdicts == pytest.approx(100 * DAY, rel=0.03)
    assert counts.passes.sum() / verdicts == pytest.approx(pass_rate, abs=0.01)
    measured = 1 - counts.pass_fail.sum() / pairs / (2 * pass_rate * (1 - pass_rate))
    assert measured == pytest.approx(correlation, abs=0.05)


@pytest.mark.parametrize("correlation", [0, CORRELATION])
def test_a_healthy_agent_pages_at_most_once_a_month(correlation):
    traffic = Traffic(Scenario(10, correlation, SWING), 6 * 30 * DAY, np.random.default_rng(0))
    assert sum(onsets(shipped(traffic.verdicts(pass_rate), pass_rate)) for pass_rate in AGENT) <= 6


def test_a_drop_from_90_to_75_is_seen_within_15_minutes():
    median, *_ = detection(Scenario(10), 300, np.random.default_rng(0))
    assert float(median) <= 15
