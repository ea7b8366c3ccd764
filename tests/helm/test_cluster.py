"""Installs the chart on a real kube-apiserver. There is no node, so no pod runs."""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx2
import pytest

from tests.helm.chart import MODES, helm
from tests.programs import free_port, program
from tests.service import eventually

OPERATORS_KINDS = {
    "monitoring.coreos.com/v1": ("ServiceMonitor", "PrometheusRule"),
    "keda.sh/v1alpha1": ("ScaledObject", "TriggerAuthentication"),
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, key_pair):
    folder, token = tmp_path_factory.mktemp("cluster"), secrets.token_hex()
    clients, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    flags = {
        "etcd": {
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        },
        "kube-apiserver": {
            "etcd-servers": clients,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.96.0.0/24",
            "tls-cert-file": key_pair["tls.crt"],
            "tls-private-key-file": key_pair["tls.key"],
            "token-auth-file": "tokens.csv",
            "service-account-issuer": "test",
            "service-account-key-file": key_pair["tls.key"],
            "service-account-signing-key-file": key_pair["tls.key"],
        },
    }
    url, trusted = f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=key_pair["tls.crt"])
    with ExitStack() as exits:
        log, servers = exits.enter_context((folder / "log").open("w")), []
        for name, values in flags.items():
            command = [program(name), *(f"--{flag}={value}" for flag, value in values.items())]
            servers.append(exits.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)))
            exits.callback(servers[-1].kill)
        headers = {"Authorization": f"Bearer {token}"}
        api = exits.enter_context(
            httpx2.Client(base_url=url, verify=trusted, headers=headers, trust_env=False, timeout=30)
        )

        def is_ready():
            assert all(server.poll() is None for server in servers), (folder / "log").read_text()[-2000:]
            with suppress(httpx2.TransportError):
                return api.get("/readyz").is_success

        eventually(is_ready, 90)
        define_operators_kinds(api)
        (folder / "kubeconfig").touch(0o600)
        access = [f"--kubeconfig={folder}/kubeconfig", f"--kube-apiserver={url}", f"--kube-token={token}"]
        yield SimpleNamespace(api=api, access=[*access, f"--kube-ca-file={key_pair['tls.crt']}"])


def define_operators_kinds(api):
    """Stand-ins that check names and metadata only."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for api_version, kinds in OPERATORS_KINDS.items():
        group, version = api_version.split("/")
        for kind in kinds:
            plural = f"{kind.lower()}s"
            spec = {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            }
            definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
            api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition).raise_for_status()
            eventually(lambda path=f"/apis/{api_version}/{plural}": api.get(path).is_success)


def restricted_namespace(cluster, name):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    cluster.api.post("/api/v1/namespaces", json={"metadata": {"name": name, "labels": labels}}).raise_for_status()


def deploy(cluster, namespace, values):
    done = helm("upgrade", "--install", "spanjudge", f"--namespace={namespace}", *cluster.access, values=values)
    assert done.returncode == 0, done.stderr
    return done


def create_pods(cluster, namespace):
    """Pod Security is enforced on pods, which no controller makes here."""
    deployments = cluster.api.get(f"/apis/apps/v1/namespaces/{namespace}/deployments").json()["items"]
    for deployment in deployments:
        pod = deployment["spec"]["template"]
        pod["metadata"]["name"] = deployment["metadata"]["name"]
        yield cluster.api.post(f"/api/v1/namespaces/{namespace}/pods?fieldValidation=Strict", json=pod)


@pytest.mark.parametrize("mode", MODES)
def test_a_restricted_namespace_accepts_the_chart_and_its_pods(cluster, mode):
    restricted_namespace(cluster, mode)
    done = deploy(cluster, mode, MODES[mode])
    assert "warning" not in done.stderr.lower()
    assert f"://spanjudge.{mode}.svc:4318" in done.stdout
    created = list(create_pods(cluster, mode))
    assert [pod.status_code for pod in created] == [201] * (2 if "postgresql" in mode else 1), [
        pod.text for pod in created
    ]
    for pod in created:
        assert pod.json()["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_that_namespace_does_refuse_a_laxer_pod(cluster):
    restricted_namespace(cluster, "lax")
    deploy(cluster, "lax", {"securityContext": {"allowPrivilegeEscalation": True}})
    (refused,) = create_pods(cluster, "lax")
    assert refused.status_code == 403 and "PodSecurity" in refused.text


def test_tokens_and_the_volume_survive_upgrades(cluster):
    restricted_namespace(cluster, "upgraded")
    tokens = []
    for values in ({}, {"settings": {"sampling": {"rate": 0.5}}}, MODES["postgresql"]):
        done = deploy(cluster, "upgraded", values)
        tokens.append(cluster.api.get("/api/v1/namespaces/upgraded/secrets/spanjudge-tokens").json()["data"])
        assert not any(token in done.stdout for token in tokens[-1].values())
    assert len(set(map(json.dumps, tokens))) == 1 and len(set(tokens[0].values())) == 2
    volume = cluster.api.get("/api/v1/namespaces/upgraded/persistentvolumeclaims/spanjudge").json()
    assert "deletionTimestamp" not in volume["metadata"]
