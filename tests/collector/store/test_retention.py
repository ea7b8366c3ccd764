import secrets

from sqlalchemy import insert

from collector.store import backlog, outbox, retention, schema
from tests.spans import request, span, turn

DAY = 86400
EXPORT = {"endpoint": "http://127.0.0.1:9"}
JUDGE = {"model": "m", "base_url": "http://127.0.0.1:9/v1"}


def review(bench, stored, *, whole_conversation=False):
    mark = {"turn_seq": stored.seq, "evaluator": "answered", "version": "1", "right": True, "marked_at": bench.now}
    mark["conversation_seq"] = stored.conversation_seq if whole_conversation else None
    bench.store.write(lambda connection: connection.execute(insert(schema.marks), mark))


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
    review(bench, by_question["a1"])
    review(bench, by_question["b2"], whole_conversation=True)
    bench.now += 15 * DAY
    bench.housekeeping.sweep()
    assert [stored.turn.query[-1].text for stored in bench.turns()] == ["a1", "b1", "b2"]
    assert bench.count(schema.conversations) == 2


def test_the_cap_deletes_the_oldest_and_no_more_than_needed(make_bench, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 5)
    bench = make_bench(retention={"max_store_gb": 100_000 / 1e9})
    for round_ in range(4):
        bench.receive(request(*[turn(question=f"Round {round_}") for _ in range(50)]))
        bench.after(6)
        bench.now += 1
        bench.housekeeping.sweep()
    assert 80_000 < size(bench) <= 100_000
    assert {stored.turn.query[-1].text for stored in bench.turns()} == {"Round 2", "Round 3"}


def test_other_traffic_goes_before_turns_do(make_bench):
    bench = make_bench(retention={"max_store_gb": 100_000 / 1e9})
    other = [span(secrets.token_bytes(16), "GET /", {"body": secrets.token_hex(500)}) for _ in range(100)]
    bench.receive(request(turn(), other))
    bench.after(31)
    bench.housekeeping.sweep()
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


def test_erasing_takes_one_conversation_even_if_reviewed(make_bench):
    bench = make_bench(export=EXPORT)
    nameless = turn()
    bench.receive(request(turn(conversation="gone", tool_fails=True), turn(conversation="stays"), nameless))
    bench.receive(request(turn(conversation="gone"), service="another"))
    bench.after(6)
    review(bench, bench.turns()[0])
    assert bench.store.write(lambda connection: retention.erase_conversation(connection, "gone", "trips")) == 1
    assert bench.store.write(lambda c: retention.erase_conversation(c, nameless[0].trace_id.hex(), None)) == 1
    bench.store.compact()
    left = [(stored.turn.service, stored.turn.conversation_id) for stored in bench.turns()]
    assert left == [("trips", "stays"), ("another", "gone")]
    assert [bench.count(table) for table in (schema.marks, schema.outbox, schema.results)] == [0, 0, 0]
