"""Recording rules that decide whether a pass rate is under its baseline or its floor.

docs/alerts.md explains the test. benchmarks/alerting_model.py mirrors it, and a test holds the two together.
"""

from monitoring.rule import SERIES, UNBIASED, Rule, duration, record

# In minutes. Short windows are read from the counters, and long ones are sums of the shortest, which costs far less.
SHORT_WINDOWS = (5, 10, 15, 30, 60)
LONG_WINDOWS = (120, 240, 720)
WINDOWS = SHORT_WINDOWS + LONG_WINDOWS
TILE = SHORT_WINDOWS[0]
BASELINES = {"day": 1440, "recent": 240}

# The log-likelihood ratio at which an alert starts.
EVIDENCE = 9.3
MIN_DROP = 0.05
# A healthy pass rate wanders, so however many verdicts a baseline has, it counts for fewer than these.
BASELINE_CAP = 800
# The failures must be spread at least as widely as over this many equal conversations.
MIN_CONVERSATIONS = 4
# A window's own design effect is noisy. It counts only where it exceeds the day's by this factor.
DESIGN_EFFECT_SLACK = 1.25
# An alert ends when the pass rate is this many standard errors over its limit.
RECOVERY = 2.5

_PASS_RATE, _EFFECTIVE = "spanjudge:pass_rate", "spanjudge:effective_verdicts"
_DESCRIBED = "version, kind, criterion"


def rules() -> list[Rule]:
    return [
        _evaluated(),
        *_counts(),
        *_rates(),
        *_against_baseline(),
        *_against_floor(),
        *_time_below(),
        _state("baseline", "spanjudge:drop_evidence", "spanjudge:drop_limit"),
        _state("floor", "spanjudge:floor_evidence", "spanjudge:floor_limit"),
    ]


def _evaluated() -> Rule:
    """The version becomes a label of all that follows, so verdicts of two judges or rubrics are never compared."""
    return record(
        "spanjudge:evaluated",
        f"""
        group by ({SERIES}, {_DESCRIBED}) (
            spanjudge_evaluations_total{{{UNBIASED}}}
          * on (job, instance, evaluator) group_left ({_DESCRIBED})
            topk by (job, instance, evaluator) (1, spanjudge_evaluator_info)
          or ignoring ({_DESCRIBED})
            spanjudge_evaluations_total{{{UNBIASED}, evaluator!~".+[.].+"}}
        )
        """,
    )


def _counts() -> list[Rule]:
    def short(minutes: int) -> str:
        window = duration(minutes)
        # A little longer than the window, since a replica's last verdicts may follow the last evaluation of the rules.
        versions = f"last_over_time(spanjudge:evaluated[{duration(minutes + 2)}])"
        return f"""
        (
            sum by ({SERIES}, result) (
              increase(spanjudge_evaluations_total{{{UNBIASED}, result=~"pass|fail"}}[{window}])
            )
          or
            sum by ({SERIES}, pair) (increase(spanjudge_verdict_pairs_total[{window}]))
        )
        * on ({SERIES}) group_left ({_DESCRIBED}) (
            {versions}
          and on ({SERIES})
            count by ({SERIES}) ({versions}) == 1
        )
        """

    def summed(tiles: str, minutes: int) -> str:
        return f"""
        sum_over_time({tiles}[{duration(minutes)}:{duration(TILE)}])
        and on ({SERIES}, version) last_over_time(spanjudge:evaluated[30m])
        """

    tiles = f'spanjudge:counts{{window="{duration(TILE)}"}}'
    healthy = "spanjudge:healthy_counts"
    return [
        *(record("spanjudge:counts", short(minutes), window=duration(minutes)) for minutes in SHORT_WINDOWS),
        *(record("spanjudge:counts", summed(tiles, minutes), window=duration(minutes)) for minutes in LONG_WINDOWS),
        # Were an incident part of the baseline, it would hide the next one for a day.
        record(healthy, f'{tiles}\nunless on ({SERIES}) spanjudge:below{{reference="baseline"}} == 1'),
        *(record("spanjudge:counts", summed(healthy, minutes), window=name) for name, minutes in BASELINES.items()),
    ]


def _count(label: str, value: str) -> str:
    return f'sum without ({label}) (spanjudge:counts{{{label}="{value}"}})'


def _rates() -> list[Rule]:
    by_day = 'spanjudge:verdicts / ignoring (window) group_left () spanjudge:design_effect{window="day"}'
    by_window = f"{DESIGN_EFFECT_SLACK} * spanjudge:verdicts / spanjudge:design_effect"
    return [
        record("spanjudge:verdicts", 'sum without (result) (spanjudge:counts{result!="", kind!="component"}) > 0'),
        record(_PASS_RATE, f"{_count('result', 'pass')} / spanjudge:verdicts"),
        # The cluster-robust variance of the pass rate, with conversations as clusters, over the binomial one.
        record(
            "spanjudge:design_effect",
            f"""
            1 + 2 * (
                {_count("pair", "fail_fail")} * {_PASS_RATE} ^ 2
              + {_count("pair", "pass_pass")} * (1 - {_PASS_RATE}) ^ 2
              - {_count("pair", "pass_fail")} * {_PASS_RATE} * (1 - {_PASS_RATE})
            ) / (spanjudge:verdicts * {_PASS_RATE} * (1 - {_PASS_RATE})) > 1
            or spanjudge:verdicts ^ 0
            """,
        ),
        record(_EFFECTIVE, f"{by_day}\n  < {by_window}\nor {by_window}"),
    ]


def _divergence(rate: str, reference: str) -> str:
    """Kullback-Leibler, per verdict. Written with powers because 0 ^ 0 is 1, where 0 * ln(0) is NaN."""
    return f"ln(\n  ({rate} / {reference}) ^ {rate}\n  * ((1 - {rate}) / (1 - {reference})) ^ (1 - {rate})\n)"


def _setting(name: str) -> str:
    """A user's setting for each window of a series. It outlasts the gap in `spanjudge:evaluated` at a restart."""
    highest = f"max by ({SERIES}) (last_over_time({name}[30m]))"
    return f"spanjudge:verdicts ^ 0 * on ({SERIES}) group_left () {highest}"


def _against_baseline() -> list[Rule]:
    def pass_rate(minutes: int) -> str:
        day, recent = (f'{_PASS_RATE}{{window="{name}"}} offset {duration(minutes)}' for name in BASELINES)
        # Short windows allow for the time of day. Long ones do not, or a slow decline would never be seen.
        return f"{recent}\n  < ignoring (window) {day}\nor ignoring (window) {day}" if minutes in SHORT_WINDOWS else day

    def verdicts(minutes: int) -> str:
        return f'1 / (1 / {BASELINE_CAP} + 1 / {_EFFECTIVE}{{window="day"}} offset {duration(minutes)})'

    baseline, weight, pooled = "spanjudge:baseline_pass_rate", "spanjudge:baseline_verdicts", "spanjudge:pooled_rate"
    return [
        *(record(baseline, pass_rate(minutes), window=duration(minutes)) for minutes in WINDOWS),
        *(record(weight, verdicts(minutes), window=duration(minutes)) for minutes in WINDOWS),
        record(
            "spanjudge:min_drop", f"{_setting('spanjudge:pass_rate_min_drop')}\nor {MIN_DROP} * spanjudge:verdicts ^ 0"
        ),
        record(
            pooled,
            f"""
            ({_EFFECTIVE} * {_PASS_RATE} + {weight} * {baseline})
              / ({_EFFECTIVE} + {weight})
            and {baseline} - {_PASS_RATE} >= spanjudge:min_drop
            """,
        ),
        record(
            "spanjudge:drop_evidence",
            f"{_EFFECTIVE} * {_divergence(_PASS_RATE, pooled)} + {weight} * {_divergence(baseline, pooled)}",
        ),
        record(
            "spanjudge:drop_limit",
            f"""
            -spanjudge:min_drop{{window!~"day|recent"}}
            + ignoring (window) group_left () {_PASS_RATE}{{window="day"}}
            """,
        ),
    ]


def _against_floor() -> list[Rule]:
    floor = "spanjudge:floor_limit"
    return [
        record(floor, f'{_setting("spanjudge:pass_rate_floor")}\nand spanjudge:verdicts{{window!~"day|recent"}}'),
        record(
            "spanjudge:floor_evidence", f"{_EFFECTIVE} * {_divergence(_PASS_RATE, floor)} and {_PASS_RATE} < {floor}"
        ),
    ]


def _time_below() -> list[Rule]:
    return [
        record("spanjudge:time_below", f"avg_over_time(spanjudge:below[{window}]) > 0", window=window)
        for window in map(duration, WINDOWS)
    ]


def _state(reference: str, evidence: str, limit: str) -> Rule:
    """1 from the first strong evidence until a recovery is shown, so that one incident is one alert.

    A window that overlaps an earlier alert cannot start one, and only a window within this alert can end it.
    """
    failures, time_below = _count("result", "fail"), f'spanjudge:time_below{{reference="{reference}"}}'
    return record(
        "spanjudge:below",
        f"""
        group without (window) (
          {evidence} >= {EVIDENCE}
          unless {failures} ^ 2 / (
            {failures} + 2 * {_count("pair", "fail_fail")}
          ) < {MIN_CONVERSATIONS}
          unless ignoring (reference) {time_below}
        )
        or (
          group without (window) ({limit})
          and ignoring (reference) last_over_time(spanjudge:below{{reference="{reference}"}}[30m]) == 1
          unless ignoring (window) (
            (
                {_PASS_RATE} - {limit}
                  > {RECOVERY} * sqrt({limit} * (1 - {limit}) / {_EFFECTIVE})
              or
                {_PASS_RATE}{{window="{duration(WINDOWS[-1])}"}} > {limit}
            )
            and ignoring (reference) {time_below} == 1
          )
        )
        or 0 * group without (window) (spanjudge:verdicts)
        """,
        reference=reference,
    )
