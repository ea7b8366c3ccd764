"""False pages and time to detect of the shipped drop alert, beside a fixed threshold. Prints Markdown tables."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks.alerting_model import DropAlert, Flags, fixed_threshold
from benchmarks.alerting_traffic import DAY, Counts, Scenario, Traffic
from evaluators.judge.settings import JudgeSettings

MONTH = 30 * DAY
# An agent's series: two composites and four checks. They fail independently, the worst case for false pages.
AGENT = (0.9, 0.9, 0.95, 0.98, 0.99, 0.995)
CORRELATION, SWING = 0.5, 0.02
PASS_RATE, DROP = 0.9, 0.15
HORIZON = 720
# The share spent is what `benchmarks.budget` finds.
TURNS_A_DAY, TOKENS_PER_TURN, BUDGET_SPENT = 200_000, 4500, 0.73

Rule = Callable[[Counts, float], Flags]


def shipped(counts: Counts, _pass_rate: float) -> Flags:
    return DropAlert(counts).firing


def fixed(counts: Counts, pass_rate: float) -> Flags:
    """Set for each series, half way to the drop that it should catch."""
    return fixed_threshold(counts, pass_rate - DROP / 2)


def onsets(firing: Flags) -> int:
    return int(np.count_nonzero(firing[1:] & ~firing[:-1]))


def false_pages(scenario: Scenario, agent: tuple[float, ...], months: int, random: np.random.Generator) -> list[str]:
    """For each rule, how often in 30 days a healthy agent goes from no alert to some alert."""
    pages = {shipped: 0, fixed: 0}
    for _ in range(months):
        traffic = Traffic(scenario, MONTH, random)
        series = [(traffic.verdicts(pass_rate), pass_rate) for pass_rate in agent]
        for rule in pages:
            pages[rule] += onsets(np.any([rule(*one) for one in series], axis=0))
    return [
        f"{pages[shipped] / months:.2f} ± {max(pages[shipped], 1) ** 0.5 / months:.2f}",
        f"{pages[fixed] / months:.1f}",
    ]


def drops(
    scenario: Scenario, size: float, lasts: int, trials: int, random: np.random.Generator
) -> Iterator[tuple[Counts, float]]:
    """Drops that begin at a random moment once every window has a baseline."""
    for _ in range(trials):
        start = DAY + HORIZON + random.uniform(0, 5)
        traffic = Traffic(scenario, int(start) + HORIZON + 1, random)
        yield traffic.verdicts(PASS_RATE, (start, start + lasts, size)), start


def first(flags: Flags, after: float) -> float:
    found = np.flatnonzero(flags[int(after) + 1 :])
    return float(found[0] + int(after) + 1 - after) if found.size else np.inf


def minutes(delays: list[float], quantile: float = 0.5) -> str:
    value = np.quantile(delays, quantile, method="inverted_cdf")
    return f"over {HORIZON}" if np.isinf(value) else f"{value:.1f}" if value < 20 else f"{value:.0f}"


def detection(scenario: Scenario, trials: int, random: np.random.Generator, size: float = DROP) -> list[str]:
    """The shipped rule's median and 90th percentile, and the fixed threshold's median."""
    delays: dict[Rule, list[float]] = {shipped: [], fixed: []}
    for counts, start in drops(scenario, size, HORIZON, trials, random):
        for rule, found in delays.items():
            found.append(first(rule(counts, PASS_RATE), start))
    return [minutes(delays[shipped]), minutes(delays[shipped], 0.9), minutes(delays[fixed])]


def recovery(scenario: Scenario, trials: int, random: np.random.Generator) -> list[str]:
    """For a drop of four hours: the share reported, pages per reported drop, and minutes from its end to silence."""
    runs = [(shipped(counts, PASS_RATE), start) for counts, start in drops(scenario, DROP, 240, trials, random)]
    runs = [(firing, start) for firing, start in runs if firing[int(start) + 240]]
    pages = np.mean([onsets(firing[int(start) :]) for firing, start in runs])
    return [
        f"{len(runs) / trials:.0%}",
        f"{pages:.2f}",
        minutes([first(~firing, start + 240) for firing, start in runs]),
    ]


def describe(scenario: Scenario) -> list[str]:
    turns = "correlated" if scenario.correlation else "independent"
    return [f"{scenario.per_minute:g}", turns, f"±{scenario.swing * 100:g}" if scenario.swing else "none"]


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def goals(months: int, trials: int, random: np.random.Generator) -> None:
    header(
        "Verdicts a minute",
        "Turns",
        "Day and night",
        "False pages",
        "Fixed: false pages",
        "Median delay",
        "90th percentile",
        "Fixed: median delay",
    )
    for scenario in (Scenario(*values) for values in product((1, 10, 100), (0, CORRELATION), (0, SWING))):
        # Busy agents cost ten times as much to simulate, and the goal for detection is set at 10 a minute.
        share = 0.3 if scenario.per_minute == 100 else 1
        repeats = 5 * trials if (scenario.per_minute, scenario.correlation) == (10, 0) else trials
        pages = false_pages(scenario, AGENT, max(1, round(months * share)), random)
        row(*describe(scenario), *pages, *detection(scenario, round(repeats * share), random))


def harder(months: int, _trials: int, random: np.random.Generator) -> None:
    usual = Scenario(10, 0, SWING)
    header("At 10 verdicts a minute", "False pages", "Fixed")
    for name, scenario, agent in [
        ("All six series at 90%", usual, (0.9,) * 6),
        ("Twelve series", usual, AGENT * 2),
        ("Composites at 70%, ±2 points", replace(usual, swing=SWING / 3), (0.7, 0.7, *AGENT[2:])),
        ("Day and night ±4 points", replace(usual, swing=0.04), AGENT),
        ("A conversation's turns all pass or all fail", replace(usual, correlation=1), AGENT),
        ("Correlated, 20 turns a conversation", Scenario(10, CORRELATION, SWING, 20), AGENT),
    ]:
        row(name, *false_pages(scenario, agent, months, random))


def sizes(_months: int, trials: int, random: np.random.Generator) -> None:
    scenarios = [Scenario(*values) for values in product((1, 10), (0, CORRELATION))]
    header("From 90% to", *(", ".join(describe(scenario)[:2]) for scenario in scenarios))
    for size in (0.07, 0.1, 0.4, 0.9):
        row(f"{PASS_RATE - size:.0%}", *(detection(scenario, trials // 2, random, size)[0] for scenario in scenarios))


def recoveries(_months: int, trials: int, random: np.random.Generator) -> None:
    header("Verdicts a minute", "Turns", "Firing at its end", "Pages", "Minutes to resolve")
    for scenario in (Scenario(*values) for values in product((1, 10, 100), (0, CORRELATION))):
        row(*describe(scenario)[:2], *recovery(scenario, trials // 2, random))


def budgets(_months: int, trials: int, random: np.random.Generator) -> None:
    default = JudgeSettings().tokens_per_hour or 0
    header("`judge.tokens_per_hour`", "Turns judged", "Verdicts a minute", "Independent", "Correlated")
    for budget in (default * factor for factor in (0.3, 1, 3, 10, 30)):
        rate = min(budget * BUDGET_SPENT / TOKENS_PER_TURN / 60, TURNS_A_DAY / DAY)
        medians = (detection(Scenario(rate, correlation), trials, random)[0] for correlation in (0, CORRELATION))
        row(f"{budget:,.0f}", f"{rate * DAY / TURNS_A_DAY:.1%}", f"{rate:.1f}", *medians)
    checks = (
        detection(Scenario(TURNS_A_DAY / DAY, correlation), trials // 4, random)[0] for correlation in (0, CORRELATION)
    )
    row("A check, on any budget", "100%", f"{TURNS_A_DAY / DAY:.0f}", *checks)


def main() -> None:
    tables = {table.__name__: table for table in (goals, harder, sizes, recoveries, budgets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", action="append", choices=tables, help="default: all")
    parser.add_argument("--months", type=int, default=60, help="of healthy traffic, for each row")
    parser.add_argument("--trials", type=int, default=400, help="drops for each row")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in options.table or tables:
        tables[name](options.months, options.trials, np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
