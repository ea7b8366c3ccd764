"""A loopback Chat Completions server that stands in for a judge. It tests plumbing, never accuracy.

with ScriptedJudge(scores=lambda request: {"groundedness": 2} if "Paris" in request.transcript else {}) as judge:
    JudgeSettings(model="scripted", base_url=judge.url)
    judge.script("429", "cut_json")  # the next two requests
    judge.outage = "500"             # every request, until it is None again
"""

import json
import re
import sys
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HTTP_FAULTS = {
    "429": (429, {"code": "rate_limit_exceeded", "message": "Slow down."}),
    "quota": (429, {"code": "insufficient_quota", "type": "insufficient_quota", "message": "The quota is spent."}),
    "500": (500, {"message": "Something broke."}),
    "503": (503, {"message": "Loading the model."}),
    "401": (401, {"code": "invalid_api_key", "message": "Wrong key."}),
    "404": (404, {"code": "model_not_found", "message": "No such model."}),
    "400": (400, {"message": "Bad request."}),
    "blocked_prompt": (400, {"code": "content_filter", "message": "The prompt was filtered."}),
    "error_body": (200, {"message": "The upstream failed."}),
}
REPLY_FAULTS = (
    "refusal",
    "content_filter",
    "cut_json",
    "prose",
    "empty",
    "two_verdicts",
    "score_9",
    "missing_dimension",
)
FAULTS = (*HTTP_FAULTS, *REPLY_FAULTS, "html", "timeout", "disconnect")


@dataclass
class Request:
    body: dict
    headers: dict
    path: str
    fault: str | None = None

    @property
    def transcript(self):
        return self.body["messages"][-1]["content"]

    @property
    def characters(self):
        return sum(len(message["content"]) for message in self.body["messages"])

    @property
    def best_scores(self):
        """The schema and the prompt both list scores from worst to best."""
        if schema := self.body.get("response_format", {}).get("json_schema"):
            return {
                name: [score for score in verdict["properties"]["score"]["enum"] if score is not None][-1]
                for name, verdict in schema["schema"]["properties"].items()
            }
        sections = self.body["messages"][0]["content"].split("\n## ")[1:]
        return {text.split()[0]: int(re.findall(r"^(\d+)[-:]", text, re.MULTILINE)[-1]) for text in sections}

    @property
    def dimensions(self):
        return list(self.best_scores)


@dataclass
class ScriptedJudge:
    # A mapping of dimension to score (None: not applicable) or to verdict fields, or a function of the request
    # that returns one. The function may instead return one of FAULTS. Other dimensions get their best score.
    scores: object = None
    delay: float = 0.0
    outage: str | None = None
    retry_after: float | None = None
    # Parameters that get a 400 which names them.
    rejects: tuple[str, ...] = ()
    # Longer prompts get a 400 or, like Ollama, are cut without a word.
    context_tokens: int | None = None
    cuts_silently: bool = False
    # Requests beyond this many in flight get a 429.
    concurrency: int | None = None
    # Applied to the text of each reply.
    rewrite: object = None
    reports_usage: bool = True
    port: int = 0
    requests: list[Request] = field(default_factory=list)
    in_flight: int = 0
    most_in_flight: int = 0

    def __enter__(self):
        self._faults = deque()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.judge = self
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def answered(self):
        """The requests that got a proper verdict."""
        return [request for request in self.requests if request.fault is None]

    def script(self, *faults):
        """Misbehave on the next requests, one fault each. None behaves."""
        assert all(fault is None or fault in FAULTS for fault in faults)
        self._faults.extend(faults)

    def respond(self, request):
        """A status and a body, or None to hang up."""
        if self._closed.is_set():
            return None
        with self._lock:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            crowded = self.concurrency is not None and self.in_flight > self.concurrency
            request.fault = "429" if crowded else self.outage or (self._faults.popleft() if self._faults else None)
            self.requests.append(request)
        try:
            return self._respond(request)
        finally:
            with self._lock:
                self.in_flight -= 1

    def _respond(self, request):
        scores = (self.scores(request) if callable(self.scores) else self.scores) or {}
        if isinstance(scores, str):
            request.fault, scores = request.fault or scores, {}
        if request.fault in HTTP_FAULTS:
            status, error = HTTP_FAULTS[request.fault]
            return status, {"error": error}
        if request.fault == "html":
            return 200, "<html><body>Please sign in.</body></html>"
        if request.fault == "timeout":
            self._closed.wait(600)
        if request.fault in ("timeout", "disconnect"):
            return None
        for name in self.rejects:
            if name in request.body:
                request.fault = "rejected"
                return 400, {"error": {"param": name, "message": f"Unsupported parameter: '{name}'."}}
        tokens = request.characters // 4
        if self.context_tokens and tokens > self.context_tokens:
            request.fault, tokens = "too_long", self.context_tokens
            if not self.cuts_silently:
                message = f"This model's maximum context length is {self.context_tokens} tokens."
                return 400, {"error": {"code": "context_length_exceeded", "message": message}}
        self._closed.wait(self.delay)
        choice = self._choice(request, scores)
        completion = {
            "id": "scripted",
            "object": "chat.completion",
            "model": request.body["model"],
            "choices": [choice],
        }
        if self.reports_usage:
            written = len(choice["message"]["content"] or "") // 4
            completion["usage"] = {"prompt_tokens": tokens, "completion_tokens": written}
        return 200, completion

    def _choice(self, request, scores):
        verdicts = {}
        for name, best in request.best_scores.items():
            given = scores.get(name, best)
            verdicts[name] = {"reason": f"Scripted verdict on {name}.", "score": best}
            if "failed_turn" in request.body["messages"][0]["content"]:
                verdicts[name]["failed_turn"] = None
            verdicts[name] |= given if isinstance(given, dict) else {"score": given}
        first = next(iter(verdicts))
        if request.fault == "score_9":
            verdicts[first]["score"] = 9
        if request.fault == "missing_dimension":
            del verdicts[first]
        text = json.dumps(verdicts)
        content = {
            "refusal": None,
            "cut_json": text[: len(text) // 2],
            "prose": "It all looks fine to me.",
            "empty": "",
            "two_verdicts": f"The agent wrote {text}. My verdict: {text}",
        }.get(request.fault, self.rewrite(text) if self.rewrite else text)
        refusal = "I cannot help with that." if request.fault == "refusal" else None
        return {
            "index": 0,
            "message": {"role": "assistant", "content": content, "refusal": refusal},
            "finish_reason": {"cut_json": "length", "content_filter": "content_filter"}.get(request.fault, "stop"),
        }


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError | json.JSONDecodeError):  # a client that went away
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        judge = self.server.judge
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = judge.respond(Request(body, {k.lower(): v for k, v in self.headers.items()}, self.path))
        if response is None:
            self.close_connection = True
            return
        status, content = response
        payload = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if isinstance(content, str) else "application/json")
        self.send_header("Content-Length", str(len(payload)))
        if status in (429, 503) and judge.retry_after is not None:
            self.send_header("Retry-After", str(judge.retry_after))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
