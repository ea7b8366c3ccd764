import gzip
import json
import secrets
import socket
import subprocess
import threading

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from collector.receiver.grpc import SERVICES
from tests.programs import program
from tests.service import SPANJUDGE, Service, eventually
from tests.spans import as_json, request, trace_of, turn

MIB = 1 << 20


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("receiver"), ingest={"max_request_mib": 8}) as started:
        yield started


def export(service, body, signal="traces", credentials=None, **options):
    address = service.grpc_address
    with grpc.secure_channel(address, credentials) if credentials else grpc.insecure_channel(address) as channel:
        return channel.unary_unary(f"/{SERVICES[signal]}/Export")(body, timeout=20, **options)


def grpc_refusal(*arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        export(*arguments, **options)
    return caught.value


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("encoding", ["protobuf", "json", "grpc"])
@pytest.mark.parametrize("padding", [0, 3 * MIB // 2])
def test_every_encoding_compression_and_size(service, encoding, compressed, padding):
    spans = turn(question="Is it cold?" + "!" * padding)
    body = as_json(request(spans)) if encoding == "json" else request(spans, spans[:1])
    if encoding == "grpc":
        assert export(service, body, compression=grpc.Compression.Gzip if compressed else None) == b""
    else:
        kind = "application/json" if encoding == "json" else "application/x-protobuf"
        headers = {"content_type": f"{kind}; charset=utf-8"} | ({"content_encoding": "gzip"} if compressed else {})
        response = service.post(gzip.compress(body, 1) if compressed else body, **headers)
        assert (response.status_code, response.headers["content-type"]) == (200, kind)
        assert response.content == (b"{}" if encoding == "json" else b"")
    [scored] = eventually(lambda: service.turns(trace_of(spans)))
    assert [result["label"] for result in scored["results"]] == ["pass"] * 4


@pytest.mark.parametrize("signal", ["traces", "logs", "metrics"])
def test_an_empty_request_succeeds_for_every_signal(service, signal):
    assert service.post(b"", signal).status_code == 200
    assert service.post(b"{}", signal, content_type="application/json").json() == {}
    assert export(service, b"", signal) == b""


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"\xff\xff\xff", {}, 400),
        (b"not gzip", {"content_encoding": "gzip"}, 400),
        (gzip.compress(request(turn()))[:-20], {"content_encoding": "gzip"}, 400),
        (gzip.compress(bytes(9 * MIB)), {"content_encoding": "gzip"}, 413),
        (bytes(9 * MIB), {}, 413),
        (b"\x0a\x00" * 2_000_000, {}, 413),
        (b"", {"content_type": "text/plain"}, 415),
        (b"", {"content_encoding": "br"}, 415),
    ],
    ids=["garbage", "not gzip", "cut gzip", "bomb", "large", "dense", "type", "encoding"],
)
def test_a_bad_request_gets_a_status_message_and_the_server_goes_on(service, body, headers, status):
    response = service.post(body, **headers)
    assert response.status_code == status
    assert Status.FromString(response.content).message
    assert service.post(request(turn())).status_code == 200


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"resourceSpans": 5}', b"[" * 100_000], ids=range(4))
def test_bad_json_is_answered_in_json(service, body):
    response = service.post(body, content_type="application/json")
    assert response.status_code == 400
    assert "OTLP/JSON" in response.json()["message"]


def test_grpc_refusals_are_not_retryable_for_bad_data(service):
    assert grpc_refusal(service, b"\xff\xff\xff").code() is grpc.StatusCode.INVALID_ARGUMENT
    for compression in (None, grpc.Compression.Gzip):
        refusal = grpc_refusal(service, bytes(9 * MIB), compression=compression)
        assert refusal.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        assert not any("retry" in key for key, _ in refusal.trailing_metadata())


def test_invalid_ids_are_a_partial_success(service):
    good, bad = turn(), turn()
    bad[0].trace_id, bad[1].trace_id, bad[2].span_id, bad[3].span_id = bytes(16), b"short", bytes(8), b""
    for answer in (service.post(request(good, bad)).content, export(service, request(good, bad))):
        assert traces.ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans == 4
    assert eventually(lambda: service.turns(trace_of(good)))


def test_slow_senders_hold_up_nobody(service):
    done = threading.Event()
    with grpc.insecure_channel(service.grpc_address) as channel:
        stalled = channel.stream_unary(f"/{SERVICES['traces']}/Export")
        calls = [stalled.future(done.wait(60) and b"" for _ in range(1)) for _ in range(20)]
        sockets = [socket.create_connection(("127.0.0.1", service.settings["http_port"])) for _ in range(50)]
        for one in sockets:
            one.sendall(
                b"POST /v1/traces HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: 8000000\r\n\r\n{"
            )
        assert service.post(request(turn(question="?" * 2 * MIB))).status_code == 200
        assert export(service, request(turn())) == b""
        assert not any(call.done() for call in calls)
        done.set()
        for one in sockets:
            one.close()


def test_promtool_accepts_the_metrics(service):
    spans = turn(tool_fails=True, agent='quo"te\\')
    service.send(request(spans))
    service.wait_for(1, "evaluations_total", agent='quo"te\\', result="fail")
    check = subprocess.run([program("promtool"), "check", "metrics"], input=service.get("/metrics").content)
    assert check.returncode == 0
    assert trace_of(spans) in service.get("/metrics", headers={"accept": "application/openmetrics-text"}).text


def test_the_log_holds_no_content(service):
    secret = secrets.token_hex()
    service.send(request(turn(question=secret, answer=secret)))
    service.post(json.dumps({"resourceSpans": secret}).encode(), content_type="application/json")
    assert "refused traces over http" in service.log.read_text()
    assert secret not in service.log.read_text()


def test_overload_is_a_retryable_refusal_until_the_backlog_is_worked_off(tmp_path, postgresql):
    shared = {"store": postgresql.new_database(), "ingest": {"max_backlog_spans": 5}}
    with Service(tmp_path / "receiver", role="receiver", **shared) as receiver:
        refused = eventually(lambda: (answer := receiver.post(request(turn()))).status_code != 200 and answer)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
        refusal = grpc_refusal(receiver, request(turn()))
        assert refusal.code() is grpc.StatusCode.UNAVAILABLE
        assert "google.rpc.retryinfo-bin" in dict(refusal.trailing_metadata())
        with Service(tmp_path / "worker", role="worker", **shared) as worker:
            worker.wait_for(receiver.metric("spans_received_total") / 4, "turns_total")
            eventually(lambda: receiver.post(request(turn())).status_code == 200)


def test_past_the_backlog_limit_each_sender_still_gets_a_turn(tmp_path):
    with Service(tmp_path, role="receiver", ingest={"max_backlog_spans": 20}) as receiver:
        receiver.send(request(*(turn() for _ in range(6))))
        assert receiver.post(request(turn())).status_code == 503
        assert export(receiver, request(turn())) == b""
        eventually(lambda: receiver.post(request(turn())).status_code == 200)
        assert grpc_refusal(receiver, request(turn())).code() is grpc.StatusCode.UNAVAILABLE
        assert receiver.metric("spans_received_total") == 32


def test_tls_and_tokens_on_both_transports(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-out", cert, "-keyout", key]
    subprocess.run([*command, *subject], check=True, capture_output=True)
    ingest = {"token": "hunter2", "tls_cert_file": str(cert), "tls_key_file": str(key)}
    trusted = grpc.ssl_channel_credentials(cert.read_bytes())
    with Service(tmp_path, ingest=ingest) as service:
        service.http_url = service.http_url.replace("http:", "https:")
        assert service.post(request(turn()), authorization="Bearer hunter2").status_code == 200
        assert (
            export(service, request(turn()), credentials=trusted, metadata=[("authorization", "bearer hunter2")]) == b""
        )
        for header in ("", "hunter2", "Bearer hunter3"):
            assert service.post(request(turn()), authorization=header).status_code == 401
            refusal = grpc_refusal(service, request(turn()), credentials=trusted, metadata=[("authorization", header)])
            assert refusal.code() is grpc.StatusCode.UNAUTHENTICATED
        assert service.metric("spans_received_total") == 8
    assert "hunter" not in service.log.read_text()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("grpc_port", "(grpc_port): Address already in use"),
        ("http_port", "(http_port): Address already in use"),
        ("web_port", "(web_port): Address already in use"),
        ("store", "another spanjudge is serving"),
        ({"host": "0.0.0.0"}, "set ingest.token"),
        ({"samplng": {}}, "did you mean sampling"),
        ({"testing_criteria": [{"evaluator_name": "builtin.fluency"}]}, "judge.model"),
        ("forward", "own listener"),
    ],
)
def test_a_wrong_start_is_one_line(service, tmp_path, setting, message):
    settings = Service(tmp_path).settings
    if setting == "forward":
        setting = {"forward": {"endpoint": f"http://localhost:{settings['http_port']}"}}
    settings |= {setting: service.settings[setting]} if isinstance(setting, str) else setting
    (tmp_path / "c.yaml").write_text(json.dumps(settings))
    run = subprocess.run(
        [SPANJUDGE, "serve", "--config", "c.yaml"], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert run.returncode == 2
    assert message in run.stderr
    assert run.stderr.count("\n") == 1
