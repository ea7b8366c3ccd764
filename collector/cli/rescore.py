"""`spanjudge rescore`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from collector.cli.dataset_options import Cache, Evaluators, NoCache
from collector.cli.options import Config


def _time(meaning: str) -> Any:
    return typer.Option(metavar="TIME", help=f"{meaning}: an age such as 6h or 7d, or an ISO 8601 time.")


def _only(kind: str) -> Any:
    return typer.Option(metavar="NAME", help=f"Only the turns of this {kind}.")


def rescore(
    since: Annotated[str, _time("From when")],
    output: Annotated[
        Path, typer.Option(metavar="FILE", help="Write the results to a .jsonl, .json or .csv file, or to - (stdout).")
    ],
    until: Annotated[str, _time("Up to when")] = "now",
    config: Config = None,
    evaluators: Evaluators = None,
    agent: Annotated[str, _only("agent")] = "",
    service: Annotated[str, _only("service")] = "",
    environment: Annotated[str, _only("environment")] = "",
    limit: Annotated[int | None, typer.Option(min=1, help="Only the newest so many turns, or conversations.")] = None,
    cache: Cache = None,
    no_cache: NoCache = False,
) -> None:
    """Score stored turns under new criteria, into a file. The store and the metrics stay as they are."""
    from collector.cli.reporting import score_and_report
    from collector.cli.scoring import Run
    from collector.cli.stored_sources import StoredSources
    from collector.errors import UserError
    from collector.settings import load_settings
    from collector.store.opening import open_store
    from collector.web.visit import parse_filter

    settings = load_settings(config)
    given = {"since": since, "until": until, "agent": agent, "service": service, "environment": environment}
    wanted = parse_filter(given, time.time())
    run = Run((), settings, evaluators or (), None, None, False if no_cache else cache)
    with closing(open_store(settings.store.get_secret_value())) as store:
        run.sources = sources = StoredSources(store, wanted, limit)
        if next(sources.records(conversations=False), None) is None:
            raise UserError("the store has no such turns in that time range")
        score_and_report(run, output, (config, cache))
