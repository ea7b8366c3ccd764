import pytest

from collector.pipeline import dispatch, verdicts
from collector.store import outbox, results, schema
from collector.store.erasure import erase_conversation
from tests.spans import request, turn

EXPORT = {"endpoint": "http://127.0.0.1:9"}
JUDGE = {"model": "m", "base_url": "http://127.0.0.1:9/v1"}


def erase(bench, conversation_id, service=None):
    return bench.store.write(lambda connection: erase_conversation(connection, conversation_id, service))


def send(bench, *turns, **resource):
    bench.receive(request(*turns, **resource))
    bench.after(6)


def filled_tables(bench):
    return {name for name, table in schema.metadata.tables.items() if bench.count(table)}


def test_one_conversation_goes_even_if_reviewed(make_bench):
    bench, nameless = make_bench(export=EXPORT), turn()
    send(bench, turn(conversation="gone", tool_fails=True), turn(conversation="stays"), nameless)
    send(bench, turn(conversation="gone"), service="another")
    bench.review(bench.turns()[0])
    assert (erase(bench, "gone", "trips"), erase(bench, nameless[0].trace_id.hex())) == (1, 1)
    bench.store.compact()
    left = [(stored.turn.service, stored.turn.conversation_id) for stored in bench.turns()]
    assert left == [("trips", "stays"), ("another", "gone")]
    assert [bench.count(table) for table in (schema.marks, schema.outbox, schema.results)] == [0, 0, 0]


@pytest.mark.parametrize("max_agents", [1, 100])
def test_names_are_found_however_they_were_shortened_or_capped(make_bench, max_agents):
    bench = make_bench(metrics={"max_agents": max_agents})
    send(bench, turn(conversation="stays"))
    names = ["plain", "a" * 65, "a" * 201, "a" * 300, "a" * 301, "a\tb"]
    for name in names:
        send(bench, turn(conversation="shared"), turn(conversation=name), service=name)
    assert [(erase(bench, "shared", name), erase(bench, name)) for name in names] == [(1, 1)] * len(names)
    assert [stored.turn.conversation_id for stored in bench.turns()] == ["stays"]


def test_nothing_stays_of_a_conversation_that_retention_had_thinned(bench):
    send(bench, turn(conversation="gone"), turn(conversation="gone"))
    bench.review(bench.turns()[0])
    bench.now += 15 * 86400
    bench.housekeeping.sweep()
    assert erase(bench, "gone") == 1
    assert filled_tables(bench) == {"state"}


def test_a_verdict_that_comes_afterwards_is_not_stored_and_ends_no_other_job(make_bench):
    bench = make_bench(judge=JUDGE)

    def claimed(name):
        send(bench, turn(conversation=name))
        claims = bench.store.write(lambda c: dispatch.claim(c, bench.runtime, 1, calls=9, outage=False, now=bench.now))
        with bench.store.read() as connection:
            return dispatch.load_tasks(connection, claims)

    [task] = claimed("gone")
    erase(bench, "gone")
    claimed("stays")
    ending = verdicts.Ending(task, packed_calls=[results.pack_call({"messages": ["A secret."]})])
    bench.store.write(lambda connection: verdicts.write(connection, bench.runtime, 1, [ending], bench.now))
    assert (bench.count(schema.judge_calls), bench.count(schema.jobs)) == (0, 1)


def test_a_delivery_that_ends_afterwards_takes_no_other_event_along(make_bench):
    bench = make_bench(export={**EXPORT, "signals": ["traces"]})
    send(bench, turn(conversation="gone", tool_fails=True))
    entries = bench.store.write(lambda connection: outbox.claim(connection, "export", "traces", bench.now))
    erase(bench, "gone")
    send(bench, turn(conversation="stays", tool_fails=True))
    bench.store.write(lambda connection: outbox.remove(connection, entries))
    assert bench.count(schema.outbox) == 1
