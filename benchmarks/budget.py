"""Simulates the token budget under traffic that varies tenfold over a day.

Conversations have 1 to 30 turns, 45 s apart. Each turn costs more than the last, and long ones fail more often.
"""

import heapq
import math
from collections import deque
from random import Random
from statistics import fmean, stdev
from typing import NamedTuple

from collector.pipeline.budget import HOUR, Budget

PER_HOUR = 1_000_000
DAY = 24 * HOUR


class Outcome(NamedTuple):
    # Shares of the budget, over every 60 minutes in a row.
    busiest_hour: float
    quietest_hour: float
    mean_hour: float
    late_share: float
    true_pass_rate: float
    sampled_pass_rate: float
    # Of all the sampled turns, had none been late.
    drawn_pass_rate: float
    true_length: float
    sampled_length: float


def simulate(turns_per_day: int, days: int, seed: int, real_cost: float = 1.0) -> Outcome:
    """`real_cost` is what a call uses over its estimate."""
    random, budget = Random(seed), Budget(PER_HOUR)
    upcoming: list[tuple[float, int, int, bool]] = []
    waiting: deque[tuple[float, int, bool]] = deque()
    spent, verdicts, truths, lengths, sampled_lengths, late = [0.0] * (days * 24 * 60), [], [], [], [], 0
    drawn, next_start = [], 0.0
    for now in range(0, days * DAY, 5):
        budget.advance(now)
        while next_start <= now:
            length = min(30, 1 + int(random.expovariate(1 / 3.5)))
            sampled = random.random() < budget.squeeze
            heapq.heappush(upcoming, (now, 1, length, sampled))
            lengths.append(length)
            sampled_lengths += [length] * sampled
            level = (5.5 - 4.5 * math.cos(2 * math.pi * now / DAY)) / 5.5
            next_start += random.expovariate(level * turns_per_day / 4 / DAY)
        while upcoming and upcoming[0][0] <= now:
            _, number, length, sampled = heapq.heappop(upcoming)
            tokens, passed = 4000 + 300 * number, random.random() > min(0.6, 0.03 * length)
            budget.admit(wanted=tokens, sampled=tokens * sampled)
            truths.append(passed)
            if sampled:
                drawn.append(passed)
                waiting.append((now, tokens, passed))
            if number < length:
                heapq.heappush(upcoming, (now + 45, number + 1, length, sampled))
        while waiting:
            due_at, tokens, passed = waiting[-1]
            is_late = now - due_at > 300
            if (reserved := budget.reserve(tokens, late=is_late)) is None:
                break
            waiting.pop()
            budget.settle(minute=budget.minute, reserved=reserved, estimate=tokens, used=int(tokens * real_cost))
            spent[now // 60] += tokens * real_cost
            late += is_late
            verdicts += [passed] * (not is_late)
    hours = [sum(spent[start : start + 60]) / PER_HOUR for start in range(len(spent) - 59)]
    rates = fmean(truths), fmean(verdicts), fmean(drawn), fmean(lengths), fmean(sampled_lengths)
    return Outcome(max(hours), min(hours), fmean(hours), late / (late + len(verdicts)), *rates)


def spread(errors: list[float]) -> str:
    return f"{fmean(errors):+.2%} ± {2 * stdev(errors) / len(errors) ** 0.5:.2%}"


def report(turns_per_day: int, real_cost: float, seeds: int) -> None:
    runs = [simulate(turns_per_day, days=3, seed=seed, real_cost=real_cost) for seed in range(seeds)]
    print(
        f"{turns_per_day:11,} {real_cost:9}x {seeds:6} {max(run.busiest_hour for run in runs):13.1%}"
        f" {min(run.quietest_hour for run in runs):14.1%} {fmean(run.mean_hour for run in runs):6.1%}"
        f" {fmean(run.late_share for run in runs):5.1%}"
        f" {fmean(run.true_pass_rate for run in runs):15.1%}"
        f"  {spread([run.sampled_pass_rate - run.true_pass_rate for run in runs])}"
        f"  {spread([run.sampled_pass_rate - run.drawn_pass_rate for run in runs])}"
    )


def main() -> None:
    print("turns a day  real cost  seeds  busiest hour  quietest hour   mean  late", end="")
    print("  true pass rate  error           from lateness")
    for turns_per_day in (10_000, 50_000, 200_000):
        report(turns_per_day, real_cost=1, seeds=10)
    # So few conversations are sampled here that it takes more seeds to tell a bias from chance.
    report(200_000, real_cost=3, seeds=60)


if __name__ == "__main__":
    main()
