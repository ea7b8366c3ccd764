import itertools
import random
import resource
import time
from contextlib import ExitStack

import httpx2
import psycopg
import pytest

from collector.store.leases import LEASE_SECONDS
from tests.postgresql import PostgreSQL
from tests.scripted_judge import ScriptedJudge
from tests.service import Service, eventually
from tests.spans import request, trace_of, turn

CRITERIA = [
    {"evaluator_name": "builtin.output_quality", "sampling_rate": 0.6},
    {"evaluator_name": "builtin.task_completion", "initialization_parameters": {"evaluation_level": "conversation"}},
]
TURNS = [
    turn(conversation=f"c{number % 12}", question=f"Question {number}?", tool_fails=number % 5 == 0)
    for number in range(48)
]


def settings(judge, conversation_idle_seconds):
    return {
        "judge": {"model": "scripted", "base_url": judge.url, "tokens_per_hour": None},
        "testing_criteria": CRITERIA,
        "assembly": {"settle_seconds": 1, "conversation_idle_seconds": conversation_idle_seconds},
    }


def scores(asked):
    return {"groundedness": 1} if "timed out" in asked.transcript else {}


def turn_level(service):
    scored = [one for spans in TURNS for one in service.turns(trace_of(spans))]
    return [{**one, "results": [r for r in one["results"] if r["level"] == "turn"]} for one in scored]


def deliver(replicas, body):
    """As a sender behind a load balancer does: try again, anywhere, until acknowledged."""

    def attempt():
        try:
            status = random.choice(replicas).post(body).status_code
        except httpx2.TransportError:
            return False
        assert status in (200, 503)
        return status == 200

    eventually(attempt, 60)


def is_drained(url):
    with psycopg.connect(url) as database:
        waiting = (
            "(SELECT count(*) FROM pieces) + (SELECT count(*) FROM jobs) + (SELECT count(due_at) FROM conversations)"
        )
        return not database.execute(f"SELECT {waiting}").fetchone()[0]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """What one process makes of the turns, and what its judge saw of each conversation."""
    with ScriptedJudge(scores) as judge, Service(tmp_path_factory.mktemp("alone"), **settings(judge, 1)) as service:
        service.send(request(*TURNS))
        service.wait_for(12, "evaluations_total", level="conversation")
        eventually(lambda: not service.metric("backlog", queue="judge"))
        return turn_level(service), {one.transcript for one in judge.requests}


def test_three_replicas_give_the_results_of_one_process(tmp_path, postgresql, alone):
    url = postgresql.new_database()
    with ScriptedJudge(scores) as judge, ExitStack() as stack:
        replicas = [stack.enter_context(Service(tmp_path / name, store=url, **settings(judge, 4))) for name in "abc"]
        places = itertools.cycle(replicas)
        for part in range(4):
            for start in range(0, len(TURNS), 7):
                next(places).send(request([spans[part] for spans in TURNS[start : start + 7]]))
        eventually(lambda: is_drained(url))
        assert (turn_level(replicas[0]), {one.transcript for one in judge.requests}) == alone
        assert len(judge.requests) == len(alone[1])
        assert sum(replica.metric("turns_total") for replica in replicas) == len(TURNS)
        assert sum(replica.metric("evaluations_total", level="conversation") for replica in replicas) == 12


def test_nothing_is_lost_or_doubled_while_replicas_and_the_database_die(tmp_path, alone):
    random.seed(7)
    with PostgreSQL() as server, ScriptedJudge(scores, delay=0.2) as judge, ExitStack() as stack:
        url = server.new_database()
        replicas = [stack.enter_context(Service(tmp_path / name, store=url, **settings(judge, 1))) for name in "abc"]
        for round_, start in enumerate(range(0, len(TURNS), 8)):
            for part in range(4):
                deliver(replicas, request([spans[part] for spans in TURNS[start : start + 8]]))
            time.sleep(random.uniform(0.8, 1.4))
            if round_ == 2:
                server.stop()
                assert replicas[0].post(request(turn())).status_code == 503
                eventually(lambda: replicas[0].get("/readyz").status_code == 503)
                assert replicas[0].get("/healthz").status_code == 200
                server.start()
            else:
                victim = random.choice(replicas)
                victim.kill()
                victim.start()
        eventually(lambda: is_drained(url), 3 * LEASE_SECONDS)
        assert all(eventually(replica.is_ready) for replica in replicas)
        assert turn_level(replicas[0]) == alone[0]
        assert {one.transcript for one in judge.requests} >= alone[1]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_is_a_retryable_refusal_and_nothing_acknowledged_is_lost(tmp_path):
    """A limit on file size makes writes fail as a full disk does, and can be lifted again."""
    with Service(tmp_path) as service:
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
        acknowledged = 0
        while (answer := service.post(request(turn(question=random.randbytes(20_000).hex())))).status_code == 200:
            acknowledged += 1
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "2")
        time.sleep(1)
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        service.send(request(turn()))
        service.wait_for(acknowledged + 1, "turns_total")
        assert service.metric("turns_total") == acknowledged + 1
