"""The live table of pass rates, read from the metrics that Prometheus would scrape."""

from collections import Counter, defaultdict

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from collector.service import Service
from collector.store.tallies import UNBIASED
from evaluators.statistics import wilson_interval

_ADD_A_JUDGE = (
    "These are the checks, which need no model. To add a judge, set SPANJUDGE_JUDGE__MODEL with OPENAI_API_KEY, "
    "or with SPANJUDGE_JUDGE__BASE_URL for a server of your own."
)


def render(service: Service, *, regressed: bool) -> Group:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for family in service.runtime.metrics.evaluations.collect():
        for sample in family.samples:
            labels = sample.labels
            if labels["sample"] in UNBIASED and "." not in labels["evaluator"]:
                counts[labels["agent"], labels["evaluator"]][labels["result"]] += int(sample.value)
    table = Table("Agent", "Evaluator", box=box.SIMPLE_HEAD)
    for heading in ("Pass rate", "95% interval", "Pass", "Fail"):
        table.add_column(heading, justify="right")
    for (agent, evaluator), count in sorted(counts.items()):
        if total := count["pass"] + count["fail"]:
            rate, (low, high) = count["pass"] / total, wilson_interval(count["pass"], total)
            colour = "green" if rate >= 0.9 else "yellow" if rate >= 0.75 else "red"
            figures = Text(f"{rate:.0%}", colour), f"{low:.0%} to {high:.0%}", str(count["pass"]), str(count["fail"])
            table.add_row(Text(agent), Text(evaluator), *figures)
    notes = [] if service.runtime.settings.judge.model else [Text(_ADD_A_JUDGE, "dim")]
    if regressed:
        notes.append(Text("The support agent has had a bad release. Its page shows what changed.", "bold red"))
    return Group(table if table.row_count else Text("Waiting for the first turns..."), *notes)
