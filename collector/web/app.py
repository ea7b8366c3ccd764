"""The web port: which path shows what."""

from starlette.applications import Starlette

from collector.runtime import Runtime
from collector.web import changes, downloads, guard, labelled, listing, overview, reading, reviewing, scoring, states
from collector.web.probes import probe_routes
from collector.web.site import Site

_TURN = "/turns/{trace_id}/{span_id}"
_LINES = "application/x-ndjson"


def create_app(runtime: Runtime) -> Starlette:
    site = Site(runtime)
    pages = [
        site.page("/", "overview.html", overview.overview),
        site.page("/turns", "list.html", listing.list_turns),
        site.page("/turns/next", "list.html", listing.next_turn),
        site.page(_TURN, "turn.html", reading.turn),
        site.page(_TURN + "/prompt", "prompt.html", reading.judge_calls),
        site.page("/conversations", "list.html", listing.list_conversations),
        site.page("/conversations/{conversation}", "conversation.html", reading.conversation),
        site.page("/changes", "changes.html", changes.changes),
        site.page("/traces", "traces.html", states.look_up),
        site.page("/traces/{trace_id}", "trace.html", reading.trace),
        site.page("/calibration", "calibration.html", reviewing.calibration),
        site.page("/runbook", "runbook.html"),
        site.route("/static/{name}", site.static),
    ]
    api = [
        site.data("/api/overview", overview.overview),
        site.data("/api/turns", listing.list_turns),
        site.download("/api/turns.jsonl", _LINES, downloads.turn_lines),
        site.download("/api/turns.csv", "text/csv", downloads.turn_table),
        site.data(f"/api{_TURN}", reading.turn_record),
        site.data(f"/api{_TURN}/prompt", reading.judge_calls),
        site.write(f"/api{_TURN}/marks", reviewing.mark),
        site.write(f"/api{_TURN}/judge", reviewing.judge_now, status=202),
        site.data("/api/conversations", listing.list_conversations),
        site.download("/api/conversations.jsonl", _LINES, downloads.conversation_lines),
        site.data("/api/conversations/{conversation}", reading.conversation_records),
        site.data("/api/changes", changes.changes),
        site.data("/api/traces", states.skipped),
        site.data("/api/traces/{trace_id}", reading.trace_records),
        site.data("/api/calibration", reviewing.calibration),
        site.job("/api/calibrate", labelled.compare),
        site.job("/api/calibrate.html", labelled.compare, "labelled.html"),
        site.job("/api/evaluate", scoring.evaluate),
        site.route("/api/sign-out", guard.sign_out, "POST"),
    ]
    return Starlette(routes=[*probe_routes(runtime), *pages, *api, site.route("/{path:path}", None)])
