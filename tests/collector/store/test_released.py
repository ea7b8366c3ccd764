"""A store of every released format opens, whole. Run this module to record one of the current format."""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, delete, func, insert, select

from collector.store.database import Store
from collector.store.opening import FORMAT_VERSION, MIGRATIONS, VERSION_TABLE
from tests.otlp_sink import Sink
from tests.scripted_judge import ScriptedJudge
from tests.service import QUICK, Service, eventually
from tests.spans import request, trace_of, turn

RELEASED = Path(__file__).with_name("released")
FORMATS = sorted(path.name.partition(".")[0] for path in RELEASED.glob("*.db.gz"))
FOR_EVER = {"days": 1e5, "backlog_hours": 1e6}


def settings(judge, sink):
    return {
        "judge": {"model": "scripted", "base_url": judge.url},
        "export": {"endpoint": sink.url},
        "retention": FOR_EVER,
    }


def pages(service, scored):
    turn_page = f"/api/turns/{scored['trace_id']}/{scored['span_id']}"
    page = service.get(turn_page).json()
    return {"turn": page["turn"], "marks": page["marks"], "calls": service.get(f"{turn_page}/prompt").json()["calls"]}


def copy_into(store, released, version):
    """The same rows, in tables as that release made them."""

    def copy(connection):
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, version)
        source, target = MetaData(), MetaData()
        target.reflect(connection)
        with create_engine(f"sqlite:///{released}").connect() as old:
            source.reflect(old)
            for name in source.tables.keys() - {VERSION_TABLE}:
                table = target.tables[name]
                connection.execute(delete(table))
                if rows := old.execute(select(source.tables[name])).mappings().all():
                    connection.execute(insert(table), rows)
                    if "id" in table.c:
                        connection.execute(select(func.setval(func.pg_get_serial_sequence(name, "id"), 1000)))

    store.write(copy)
    store.close()


def holds(found, expected):
    """A later release may say more."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


def test_the_current_format_is_recorded():
    assert FORMATS[-1] == FORMAT_VERSION


@pytest.mark.parametrize("version", FORMATS)
def test_a_released_store_opens_whole_and_its_work_goes_on(tmp_path, store_url, version):
    released, expected = tmp_path / "spanjudge.db", json.loads((RELEASED / f"{version}.json").read_text())
    released.write_bytes(gzip.decompress((RELEASED / f"{version}.db.gz").read_bytes()))
    if store_url.startswith("postgresql"):
        copy_into(Store(store_url), released, version)
    with (
        ScriptedJudge() as judge,
        Sink() as sink,
        Service(tmp_path, store=store_url, **settings(judge, sink)) as service,
    ):
        assert holds(pages(service, expected["pages"]["turn"]), expected["pages"])
        for trace_id in expected["waiting"]:
            eventually(lambda one=trace_id: [len(scored["results"]) for scored in service.turns(one)] == [17])
        eventually(lambda: len({span.trace_id for span in sink.spans()}) == 3)


def record():
    """One turn judged and marked, one waiting for the judge, one not yet converted, and an outbox."""
    judged, queued, raw = (
        turn(conversation="c", question=text, tool_fails=True) for text in ("Één?", "Two?", "Three?")
    )
    with tempfile.TemporaryDirectory() as folder, ScriptedJudge() as judge, Sink() as sink:
        sink.status = lambda *_: 404
        with Service(folder, assembly=QUICK, **settings(judge, sink)) as service:
            service.send(request(judged))
            service.wait_for(1, "evaluations_total", evaluator="output_quality")
            [scored] = service.turns(trace_of(judged))
            mark = {"result_id": scored["results"][4]["id"], "right": False}
            service.client.post(
                f"{service.web_url}/api/turns/{scored['trace_id']}/{scored['span_id']}/marks", json=mark
            )
            expected = {"pages": pages(service, scored), "waiting": [trace_of(queued), trace_of(raw)]}
            judge.outage = "503"
            service.send(request(queued))
            service.wait_for(1, "judge_calls_total", outcome="unavailable")
        service = Service(folder, role="receiver")
        with service:
            service.send(request(raw))
        with closing(sqlite3.connect(f"{folder}/spanjudge.db")) as database:
            # Due at once, whatever the clock says where the tests run.
            database.executescript(
                "UPDATE pieces SET arrived_at = 0, due_at = 1;"
                "UPDATE jobs SET ready_at = 0; UPDATE outbox SET ready_at = 0"
            )
            database.execute("VACUUM INTO ?", [f"{folder}/copy.db"])
        (RELEASED / f"{FORMAT_VERSION}.db.gz").write_bytes(gzip.compress(Path(folder, "copy.db").read_bytes()))
    (RELEASED / f"{FORMAT_VERSION}.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    record()
