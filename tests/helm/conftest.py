import subprocess

import pytest

from tests.programs import program


@pytest.fixture(scope="session")
def key_pair(tmp_path_factory):
    """A certificate for 127.0.0.1 and its key, by their names in a TLS Secret."""
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", "tls.key", "-out", "tls.crt"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return {name: folder / name for name in ("tls.crt", "tls.key")}
