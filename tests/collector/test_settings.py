import pytest

from collector.errors import UserError
from collector.export.endpoints import Endpoint, export_endpoints, is_own_listener
from collector.settings import load_settings


def load(tmp_path, text, encoding="utf-8", **environ):
    path = tmp_path / "settings.yaml"
    path.write_bytes(text.encode(encoding))
    return load_settings(path, environ)


def test_defaults_are_loopback_and_no_judge_whatever_keys_are_around():
    settings = load_settings(None, {"OPENAI_API_KEY": "sk-1"})
    assert (settings.host, settings.judge.model, settings.criteria()) == ("127.0.0.1", None, [])


def test_a_judge_brings_both_composites():
    settings = load_settings(None, {"SPANJUDGE_JUDGE__MODEL": "m"})
    assert [criterion.name for criterion in settings.criteria()] == ["output_quality", "tool_use_quality"]


def test_variables_override_the_file_key_by_key(tmp_path):
    settings = load(
        tmp_path,
        "judge: {model: a, timeout_seconds: 5}",
        SPANJUDGE_JUDGE__MODEL="b",
        SPANJUDGE_JUDGE__TOKENS_PER_HOUR="null",
        SPANJUDGE_EXPORT__SIGNALS='["traces"]',
    )
    assert (settings.judge.model, settings.judge.timeout_seconds, settings.judge.tokens_per_hour) == ("b", 5, None)
    assert settings.export.signals == ["traces"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("sampling:\r\n  rate: 0.5\r\n", "utf-8-sig"),
        ("sampling:\n  rate: 0.5\n", "utf-16"),
        ("Sampling:\n\n  RATE: '0.5'\njudge:\n", "utf-8"),
        ('{\n\t"sampling": {\n\t\t"rate": 0.5\n\t}\n}', "utf-8"),
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    assert load(tmp_path, text, encoding).sampling.rate == 0.5


@pytest.mark.parametrize(
    ("text", "environ", "message"),
    [
        ("judge: {modle: m}", {}, "judge.modle: unknown setting, did you mean model"),
        ("sampling: {rate: 2}", {}, "sampling.rate: "),
        ("sampling: {rate: .nan}", {}, "sampling.rate: "),
        ("host: a\nhost: b", {}, "line 2: host is set twice"),
        ("judge:\n\tmodel: m", {}, "line 2: .*not tabs"),
        ("a: [", {}, "line 2"),
        ("just words", {}, "key: value"),
        ("export: {endpoint: 'localhost:4318'}", {}, "export.endpoint: must be a URL"),
        ("export: {endpoint: 'http://h/v1/traces'}", {}, "base URL"),
        ("ingest: {token_file: absent}", {}, "absent is not a readable file"),
        ("", {"SPANJUDGE_WEB_PORT": "many"}, r"web_port \(from SPANJUDGE_WEB_PORT\)"),
        ("", {"SPANJUDGE_JUDGE_MODEL": "m"}, "SPANJUDGE_JUDGE_MODEL"),
    ],
)
def test_what_is_wrong_names_itself_in_one_line(tmp_path, text, environ, message):
    with pytest.raises(UserError, match=message) as caught:
        load(tmp_path, text, **environ)
    assert "\n" not in str(caught.value)


def test_secrets_come_from_files_beside_the_settings_and_never_show(tmp_path):
    (tmp_path / "token").write_text("hunter2\n")
    settings = load(tmp_path, "ingest: {token_file: token}\nstore: postgresql://u:hunter2@db/x")
    assert settings.ingest.token.get_secret_value() == "hunter2"
    assert "hunter2" not in repr(settings)
    with pytest.raises(UserError) as caught:
        load(tmp_path, "ingest: {tokn: hunter2, token: [hunter2]}")
    assert "hunter2" not in str(caught.value)


def test_variables_that_kubernetes_injects_are_not_settings():
    injected = {
        "SPANJUDGE_SERVICE_HOST": "10.0.0.1",
        "SPANJUDGE_SERVICE_PORT_OTLP_GRPC": "4317",
        "SPANJUDGE_PORT": "tcp://10.0.0.1:4317",
        "SPANJUDGE_PORT_4317_TCP_PORT": "4317",
        "SPANJUDGE_WEB_PORT": "tcp://10.0.0.2:9464",
    }
    assert load_settings(None, injected) == load_settings(None, {})


def test_standard_exporter_variables_apply_unless_our_settings_say_otherwise(tmp_path):
    environ = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": "http://all/",
        "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "http://logs:4317",
        "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "grpc",
    }
    assert export_endpoints(load(tmp_path, "").export, {}) == {}
    assert export_endpoints(load(tmp_path, "").export, environ) == {
        "traces": Endpoint("http://all/v1/traces", grpc=False),
        "logs": Endpoint("http://logs:4317", grpc=True),
    }
    ours = load(tmp_path, "export: {endpoint: 'http://ours', protocol: http/protobuf, signals: [logs]}").export
    assert export_endpoints(ours, environ) == {"logs": Endpoint("http://ours/v1/logs", grpc=False)}


@pytest.mark.parametrize(
    ("url", "host", "own"),
    [
        ("http://localhost:4318", "127.0.0.1", True),
        ("http://0.0.0.0:4318", "127.0.0.1", True),
        ("http://127.0.0.2:4318", "0.0.0.0", True),
        ("http://127.0.0.2:4318", "127.0.0.1", False),
        ("http://localhost:4319", "127.0.0.1", False),
    ],
)
def test_our_own_listener_is_recognised(url, host, own):
    assert is_own_listener(url, host, [4318]) is own
