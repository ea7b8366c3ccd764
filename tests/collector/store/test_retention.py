import secrets
from unittest.mock import Mock

import pytest

from collector.store import backlog, outbox, retention, schema
from tests.spans import request, span, turn

DAY = 86400
EXPORT = {"endpoint": "http://127.0.0.1:9"}
JUDGE = {"model": "m", "base_url": "http://127.0.0.1:9/v1"}


def size(bench):
    with bench.store.read() as connection:
        return backlog.measure(connection, bench.now).total_bytes


def test_age_empties_every_table(make_bench):
    bench = make_bench(export=EXPORT, judge=JUDGE, sampling={"rate": 0.5})
    plain = span(secrets.token_bytes(16), "GET /", {})
    bench.receive(request([plain], *[turn(conversation=f"c{number % 9}", tool_fails=True) for number in range(30)]))
    bench.after(6)
    bench.housekeeping.sweep()
    assert len(bench.turns()) == 30
    bench.now += 15 * DAY
    bench.housekeeping.sweep()
    assert {name for name, table in schema.metadata.tables.items() if bench.count(table)} == {"state"}
    assert size(bench) == 0
    assert bench.metric("exports_total", outcome="dropped") > 0
    assert bench.metric("skipped_total", reason="expired") > 0


def test_reviewed_turns_and_conversations_are_kept(bench):
    bench.receive(request(*[turn(conversation=name, question=f"{name}{n}") for name in "abc" for n in (1, 2)]))
    bench.after(6)
    by_question = {stored.turn.query[-1].text: stored for stored in bench.turns()}
    bench.review(by_question["a1"])
    bench.review(by_question["b2"], whole_conversation=True)
    bench.now += 15 * DAY
    bench.housekeeping.sweep()
    assert [stored.turn.query[-1].text for stored in bench.turns()] == ["a1", "b1", "b2"]
    assert bench.count(schema.conversations) == 2
    bench.store.write(lambda connection: connection.execute(schema.marks.delete().filter_by(conversation_seq=None)))
    bench.housekeeping.sweep()
    assert [row.conversation_id for row in bench.rows(schema.conversations)] == ["b"]


@pytest.mark.parametrize("days", [14, 999_999])
def test_the_cap_deletes_the_oldest_and_no_more_than_needed(make_bench, monkeypatch, days):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 5)
    bench = make_bench(retention={"max_store_gb": 100_000 / 1e9, "days": days})
    for round_ in range(4):
        bench.receive(request(*[turn(question=f"Round {round_}") for _ in range(50)]))
        bench.after(6)
        bench.now += 1
        bench.housekeeping.sweep()
    assert 80_000 < size(bench) <= 100_000
    assert {stored.turn.query[-1].text for stored in bench.turns()} == {"Round 2", "Round 3"}


def test_replicas_that_sweep_together_make_the_room_once(make_bench, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 5)
    other, bench = (make_bench(retention={"max_store_gb": 100_000 / 1e9}) for _ in range(2))
    bench.receive(request(*[turn() for _ in range(150)]))
    bench.after(6)
    bench.now += 1
    measure = backlog.measure

    def overtaken(*arguments):
        measured = measure(*arguments)
        monkeypatch.setattr(backlog, "measure", measure)
        other.housekeeping.sweep()
        return measured

    monkeypatch.setattr(backlog, "measure", overtaken)
    bench.housekeeping.sweep()
    assert 80_000 < size(bench) <= 100_000


def test_other_traffic_goes_before_turns_do(make_bench, monkeypatch):
    bench = make_bench(retention={"max_store_gb": 100_000 / 1e9})
    other = [span(secrets.token_bytes(16), "GET /", {"body": secrets.token_hex(500)}) for _ in range(100)]
    bench.receive(request(turn(), other))
    bench.after(31)
    monkeypatch.setattr(backlog, "measure", Mock(wraps=backlog.measure))
    bench.housekeeping.sweep()
    assert backlog.measure.call_count == 1
    assert (len(bench.turns()), bench.count(schema.pieces)) == (1, 0)


def test_a_job_too_old_to_matter_is_shed_and_its_failed_checks_still_go_out(make_bench):
    bench = make_bench(export=EXPORT, judge=JUDGE)
    bench.receive(request(turn(tool_fails=True)))
    bench.after(6)
    assert (bench.count(schema.jobs), bench.count(schema.outbox)) == (1, 0)
    bench.now += DAY + 1
    bench.housekeeping.sweep()
    assert (bench.count(schema.jobs), bench.count(schema.outbox)) == (0, 2)
    assert bench.turns()[0].skip == "expired"
    assert bench.metric("skipped_total", reason="expired") == 1


def test_a_full_outbox_drops_its_oldest(make_bench):
    bench = make_bench(retention={"max_outbox_mb": 0.01})
    rows = [outbox.to_row("forward", "traces", secrets.token_bytes(990), bench.now + n, None) for n in range(30)]
    bench.store.write(lambda connection: outbox.add(connection, rows))
    bench.housekeeping.sweep()
    assert sorted(row.created_at - bench.now for row in bench.rows(schema.outbox)) == list(range(20, 30))
    assert bench.metric("exports_total", destination="forward", outcome="dropped") == 20
