"""The tables. Times are our own clock's Unix seconds; blobs named `data` are compressed (see packing.py)."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()

# Only a column declared INTEGER becomes SQLite's 64-bit row id.
RowId = BigInteger().with_variant(Integer, "sqlite")

# One trace's share of one request. Ingest only appends here, so it never waits for a worker's locks.
pieces = Table(
    "pieces",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("trace_id", LargeBinary, nullable=False),
    Column("service", Text, nullable=False),
    Column("logs", Boolean, nullable=False),
    # Holds a span with a parent, and no worker has looked at it yet.
    Column("unseen_tree", Boolean, nullable=False),
    Column("seen", Boolean, nullable=False),
    Column("spans", Integer, nullable=False),
    Column("raw_size", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    # The sender's clock, only to tell what came before a turn that depends on earlier ones. Null for log records.
    Column("ended_ms", BigInteger),
    Column("arrived_at", Double, nullable=False),
    # Null: nothing in the trace waits, and the piece is kept only in case GenAI spans follow.
    Column("due_at", Double),
    Column("data", LargeBinary, nullable=False),
    Index("pieces_trace", "trace_id"),
    Index("pieces_due", "due_at", "trace_id", "spans", "raw_size", "size", "ended_ms"),
    Index(
        "pieces_unseen_trees",
        "service",
        "arrived_at",
        sqlite_where=text("unseen_tree = 1"),
        postgresql_where=text("unseen_tree"),
    ),
)

leases = Table(
    "leases",
    metadata,
    Column("trace_id", LargeBinary, primary_key=True),
    Column("token", BigInteger, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("attempts", Integer, nullable=False),
    sqlite_with_rowid=False,
)

# What one trace's conversion leaves for another's.
notes = Table(
    "notes",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("key", BigInteger, nullable=False),
    Column("trace_id", LargeBinary, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("note", LargeBinary, nullable=False),
    Index("notes_key", "key"),
    Index("notes_expiry", "expires_at"),
)

# Spans that made no turn, and why. An empty span id stands for the whole trace.
skips = Table(
    "skips",
    metadata,
    Column("trace_id", LargeBinary, primary_key=True),
    Column("span_id", LargeBinary, primary_key=True),
    Column("reason", Text, primary_key=True),
    Column("expires_at", Double, nullable=False),
    Column("footprint", LargeBinary, nullable=False),
    Index("skips_expiry", "expires_at"),
    sqlite_with_rowid=False,
)

conversations = Table(
    "conversations",
    metadata,
    Column("seq", RowId, primary_key=True, autoincrement=False),
    # A digest of service, environment and conversation id; null once closed, or where there is no id.
    Column("open_key", LargeBinary),
    Column("conversation_id", Text),
    # How many conversations with this id were closed before it.
    Column("part", Integer, nullable=False),
    Column("turn_count", Integer, nullable=False),
    Column("last_turn_seq", BigInteger, nullable=False),
    # The sampling decision: the draw, and the budget's share of the configured rate at the first turn.
    Column("draw", Double, nullable=False),
    Column("squeeze", Double, nullable=False),
    # Conversation-level work: when, which criteria under which sample, and its estimated tokens.
    Column("due_at", Double),
    Column("criteria", JSON, nullable=False),
    Column("tokens", Integer, nullable=False),
    Column("judged", Boolean, nullable=False),
    # Passes and failures so far, by evaluator.
    Column("verdicts", JSON, nullable=False),
    Index("conversations_open", "open_key", unique=True),
    Index(
        "conversations_due",
        "due_at",
        sqlite_where=text("due_at IS NOT NULL"),
        postgresql_where=text("due_at IS NOT NULL"),
    ),
)

# Narrow, so that pages can scan it. `seq` starts with the time of scoring (see sequence.py).
turns = Table(
    "turns",
    metadata,
    Column("seq", RowId, primary_key=True, autoincrement=False),
    Column("trace_id", LargeBinary, nullable=False),
    Column("span_id", LargeBinary, nullable=False),
    # A sub-agent's turn bears its top-level turn's conversation.
    Column("conversation_seq", BigInteger, nullable=False),
    Column("sub_agent", Boolean, nullable=False),
    # The three metric labels, capped as there.
    Column("service", Text, nullable=False),
    Column("environment", Text, nullable=False),
    Column("agent", Text, nullable=False),
    # One letter per check, in the order of CHECKS: pass, fail, not applicable or error.
    Column("checks", Text, nullable=False),
    Column("late", Boolean, nullable=False),
    # Why the judge did not see it.
    Column("skip", Text),
    # The sender's clock, only for ordering a conversation.
    Column("started_ms", BigInteger, nullable=False),
    # Bytes that this turn and all that hangs on it take, roughly.
    Column("size", Integer, nullable=False),
    Index("turns_span", "trace_id", "span_id", unique=True),
    Index("turns_conversation", "conversation_seq"),
    Index("turns_agent", "agent", "seq"),
)

turn_bodies = Table(
    "turn_bodies",
    metadata,
    Column("seq", RowId, primary_key=True, autoincrement=False),
    # The ids of the spans that the run was made of, end to end; empty for a sub-agent.
    Column("footprint", LargeBinary, nullable=False),
    # Two lines of JSON: the turn record, and its checks.
    Column("data", LargeBinary, nullable=False),
)

# Criteria's results, and the checks that failed. A conversation's results hang on its last turn at the time.
results = Table(
    "results",
    metadata,
    Column("turn_seq", BigInteger, primary_key=True),
    Column("evaluator", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("level", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("sample", Text, nullable=False),
    # False for a resumed conversation's later verdicts, which metrics leave out.
    Column("counted", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("position", Integer, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Index("results_by_label", "evaluator", "label", "turn_seq"),
)

judge_calls = Table(
    "judge_calls",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("turn_seq", BigInteger, nullable=False),
    Column("level", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("judge_calls_turn", "turn_seq"),
)

# A reviewer's word on a result. Retention keeps what was reviewed.
marks = Table(
    "marks",
    metadata,
    Column("turn_seq", BigInteger, primary_key=True),
    Column("evaluator", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    # Set for a conversation-level result, so that all its turns are kept.
    Column("conversation_seq", BigInteger),
    Column("right", Boolean, nullable=False),
    Column("marked_at", Double, nullable=False),
    Index("marks_conversation", "conversation_seq"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("turn_seq", BigInteger, nullable=False),
    Column("conversation", Boolean, nullable=False),
    # Criterion name to sample.
    Column("criteria", JSON, nullable=False),
    # True if any of them is a judged one, even where code decides it and no tokens are needed.
    Column("judged", Boolean, nullable=False),
    Column("tokens", Integer, nullable=False),
    Column("counted", Boolean, nullable=False),
    # The turn's failed checks go out with this job's results, so that the turn gets one child span.
    Column("exports_checks", Boolean, nullable=False),
    Column("due_at", Double, nullable=False),
    # The end of a lease or of a pause between attempts.
    Column("ready_at", Double, nullable=False),
    Column("token", BigInteger),
    # Attempts that failed while the judge was answering other calls.
    Column("failures", Integer, nullable=False),
    Index("jobs_turn", "turn_seq"),
    Index("jobs_due", "due_at"),
)

# Counts of results per minute and per hour, for the pages.
tallies = Table(
    "tallies",
    metadata,
    Column("width", Integer, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("service", Text, primary_key=True),
    Column("environment", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("evaluator", Text, primary_key=True),
    Column("level", Text, primary_key=True),
    Column("sample", Text, primary_key=True),
    Column("passed", BigInteger, nullable=False),
    Column("failed", BigInteger, nullable=False),
    Column("not_applicable", BigInteger, nullable=False),
    Column("errors", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("destination", Text, nullable=False),
    Column("signal", Text, nullable=False),
    # Null for a forwarded request, which holds many traces.
    Column("trace_id", LargeBinary),
    Column("created_at", Double, nullable=False),
    Column("ready_at", Double, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("outbox_ready", "destination", "signal", "ready_at", "created_at", "size"),
)

# The label sets that metrics may use. The slot number is the cap, alike on every replica.
agents = Table(
    "agents",
    metadata,
    Column("slot", Integer, primary_key=True, autoincrement=False),
    Column("service", Text, nullable=False),
    Column("environment", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("sub_agent", Boolean, nullable=False),
    Column("seen_at", Double, nullable=False),
    Index("agents_labels", "service", "environment", "agent", "sub_agent", unique=True),
)

# One row, shared by all replicas.
state = Table(
    "state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("turn_bytes", BigInteger, nullable=False),
    Column("budget", JSON, nullable=False),
)
