from collections import defaultdict
from statistics import fmean

from hypothesis import given
from hypothesis import strategies as st

from benchmarks.budget import simulate
from collector.pipeline import dispatch
from collector.pipeline.budget import Budget
from collector.pipeline.sampling import draw
from collector.store import schema
from tests.spans import request, turn

JUDGE = {"model": "m", "base_url": "http://127.0.0.1:9/v1", "tokens_per_hour": None}


def criteria_by_conversation(bench):
    jobs = {row.turn_seq: row.criteria for row in bench.rows(schema.jobs)}
    found = defaultdict(list)
    for stored in bench.turns():
        found[stored.turn.conversation_id].append(jobs.get(stored.seq, {}))
    return found


def test_draws_are_uniform_and_depend_on_the_salt():
    plain, salted = ([draw(f"c{number}", salt=salt, part=0) < 0.2 for number in range(50_000)] for salt in ("", "s"))
    assert abs(sum(plain) - 10_000) < 300
    assert abs(sum(one and other for one, other in zip(plain, salted, strict=True)) - 2000) < 150


def test_a_conversations_turns_go_together_and_rates_nest(make_bench):
    criteria = [{"evaluator_name": "builtin.fluency"}, {"evaluator_name": "builtin.coherence", "sampling_rate": 0.2}]
    bench = make_bench(judge=JUDGE, sampling={"rate": 0.5}, testing_criteria=criteria)
    for _ in range(2):
        bench.receive(request(*[turn(conversation=f"c{number}") for number in range(200)]))
        bench.after(6)
    chosen = criteria_by_conversation(bench).values()
    assert all(first == second for first, second in chosen)
    assert 80 < sum("fluency" in first for first, _ in chosen) < 120
    assert 20 < sum("coherence" in first for first, _ in chosen) < 60
    assert all("fluency" in first for first, _ in chosen if first)
    assert bench.metric("skipped_total", reason="not_sampled") == 2 * sum(not first for first, _ in chosen)


def test_a_failed_check_is_targeted_only_where_the_hash_did_not_pick_it(make_bench):
    bench = make_bench(judge=JUDGE, sampling={"rate": 0.5, "failed_checks": True})
    bench.receive(
        request(*[turn(conversation=f"c{n}", tool_fails=fails) for n in range(40) for fails in (False, True)])
    )
    bench.after(6)
    samples = {tuple(one.get("output_quality") for one in turns) for turns in criteria_by_conversation(bench).values()}
    assert samples == {("random", "random"), (None, "targeted")}


def test_replicas_share_one_budget_and_keep_each_decision(make_bench):
    first, second = (make_bench(judge={**JUDGE, "tokens_per_hour": 200_000}) for _ in range(2))
    for replica in (first, second):
        second.receive(request(*[turn(conversation=f"c{number}") for number in range(100)]))
        second.now += 6
        replica.assembler.step()
    assert all(one == two for one, two in criteria_by_conversation(first).values())
    assert (
        first.metric("skipped_total", reason="over_budget") == second.metric("skipped_total", reason="over_budget") > 50
    )
    claims = [
        claim
        for token, replica in enumerate((first, second))
        for claim in replica.store.write(
            lambda c, r=replica, t=token: dispatch.claim(c, r.runtime, t, calls=15, outage=False, now=second.now)
        )
    ]
    assert len({claim.job.id for claim in claims}) == len(claims) > 15
    assert sum(claim.reserved for claim in claims) <= 200_000


@given(st.lists(st.tuples(st.integers(0, 900), st.integers(1, 40_000), st.booleans()), max_size=200))
def test_no_hour_spends_more_than_the_budget(calls):
    budget, now, spent = Budget.resume({}, 100_000, 1e9), 1e9, []
    for pause, tokens, late in calls:
        now += pause
        budget = Budget.resume(budget.saved(), 100_000, now)
        if budget.reserve(tokens, late=late) is not None:
            spent.append((now, tokens))
        assert sum(tokens for at, tokens in spent if at > now - 3600) <= 100_000


def test_targeted_work_stays_within_a_fifth():
    budget, admitted = Budget.resume({}, 1_000_000, 1e9), 0
    for second in range(3600):
        budget.advance(1e9 + second)
        admitted += 4000 * budget.admit_targeted(4000)
    assert 150_000 < admitted <= 200_000


def test_long_conversations_are_not_cut_short_when_calls_cost_more_than_their_estimate():
    days = [simulate(turns_per_day=10_000, days=1, seed=seed, real_cost=3) for seed in range(4)]
    assert max(day.busiest_hour for day in days) <= 1
    assert fmean(day.late_share for day in days) < 0.01


def test_a_day_of_varying_traffic_is_sampled_throughout_and_without_bias():
    day = simulate(turns_per_day=100_000, days=1, seed=1)
    assert day.busiest_hour <= 1
    assert day.quietest_hour > 0.25
    assert abs(day.sampled_pass_rate - day.true_pass_rate) < 0.03
    assert abs(day.sampled_length / day.true_length - 1) < 0.1
