"""The pipeline's stages, stepped by hand on a real store and a clock that the test moves."""

import time

from sqlalchemy import func, insert, select

from collector.pipeline.assembler import Assembler
from collector.pipeline.housekeeping import Housekeeping
from collector.runtime import Runtime
from collector.settings import Settings
from collector.store import pieces, schema, turns
from collector.store.opening import migrate
from converters.otlp import split_request


class Bench:
    def __init__(self, store_url, monkeypatch, **settings):
        self.now = 1_800_000_000.0
        monkeypatch.setattr(time, "time", lambda: self.now)
        self.runtime = Runtime.create(Settings(store=store_url, **settings))
        self.store = self.runtime.store
        migrate(self.store)
        self.assembler = Assembler(self.runtime)
        self.housekeeping = Housekeeping(self.runtime)

    def receive(self, body, *, logs=False, json=False):
        split = split_request(body, logs=logs, json=json)
        due_at = self.now + self.runtime.settings.assembly.settle_seconds
        rows = [pieces.to_row(piece, self.now, due_at) for piece in split.pieces]
        self.store.write(lambda connection: pieces.add(connection, rows))

    def after(self, seconds):
        self.now += seconds
        while self.assembler.step() == 0:
            pass

    def turns(self, trace_id=None):
        with self.store.read() as connection:
            return turns.of_trace(connection, trace_id) if trace_id else turns.load(connection)

    def review(self, stored, *, whole_conversation=False):
        mark = {"turn_seq": stored.seq, "evaluator": "answered", "version": "1", "right": True, "marked_at": self.now}
        mark["conversation_seq"] = stored.conversation_seq if whole_conversation else None
        self.store.write(lambda connection: connection.execute(insert(schema.marks), mark))

    def rows(self, table):
        with self.store.read() as connection:
            return connection.execute(select(table)).all()

    def count(self, table):
        with self.store.read() as connection:
            return connection.scalar(select(func.count()).select_from(table))

    def metric(self, name, **labels):
        samples = [sample for family in self.runtime.metrics.registry.collect() for sample in family.samples]
        return sum(s.value for s in samples if s.name == f"spanjudge_{name}" and labels.items() <= s.labels.items())
