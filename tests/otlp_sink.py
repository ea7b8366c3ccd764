"""An OTLP endpoint on loopback that keeps what it receives, over HTTP and gRPC."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from collector.receiver.grpc import SERVICES

_GRPC_CODES = {400: grpc.StatusCode.INVALID_ARGUMENT, 404: grpc.StatusCode.UNIMPLEMENTED}


def attributes(item):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in item.attributes}


class Sink:
    def __init__(self):
        self.bodies = {"traces": [], "logs": []}
        self.headers = []
        # The HTTP status for a signal and a body.
        self.status = lambda _signal, _body: 200
        sink = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                self.send_response(sink._receive(self.path.rpartition("/")[2], body, self.headers.items()))
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._grpc = grpc.server(ThreadPoolExecutor(2))
        for signal in self.bodies:
            export = {"Export": grpc.unary_unary_rpc_method_handler(partial(self._export, signal))}
            self._grpc.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICES[signal], export)])
        self.urls = {
            "http/protobuf": f"http://127.0.0.1:{self._http.server_port}",
            "grpc": f"http://127.0.0.1:{self._grpc.add_insecure_port('127.0.0.1:0')}",
        }
        self.url = self.urls["http/protobuf"]

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        self._grpc.start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self._grpc.stop(0)

    def spans(self):
        requests = map(ExportTraceServiceRequest.FromString, self.bodies["traces"])
        return [span for r in requests for of in r.resource_spans for scope in of.scope_spans for span in scope.spans]

    def logs(self):
        requests = map(ExportLogsServiceRequest.FromString, self.bodies["logs"])
        return [log for r in requests for of in r.resource_logs for scope in of.scope_logs for log in scope.log_records]

    def _receive(self, signal, body, headers):
        status = self.status(signal, body)
        if status == 200:
            self.bodies[signal].append(body)
            self.headers.append({name.lower(): value for name, value in headers})
        return status

    def _export(self, signal, body, context):
        if (status := self._receive(signal, body, context.invocation_metadata())) != 200:
            context.abort(_GRPC_CODES.get(status, grpc.StatusCode.UNAVAILABLE), "refused")
        return b""
