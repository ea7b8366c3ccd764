"""The service gives the turns that `convert` gives."""

import json
import random
import subprocess

from tests.converters import recordings
from tests.service import SPANJUDGE, Service, eventually


def converted():
    printed = subprocess.run([SPANJUDGE, "convert", recordings.FOLDER], capture_output=True, check=True).stdout
    return {turn["id"]: turn for turn in map(json.loads, printed.splitlines())}


def test_recordings_replayed_in_any_order_give_the_same_turns(tmp_path, store_url):
    singles = [single for name in recordings.NAMES for single in recordings.singles(name)]
    random.Random(3).shuffle(singles)
    waits = {"settle_seconds": 3, "idle_seconds": 3, "max_wait_seconds": 3}
    expected = converted()
    with Service(tmp_path, store=store_url, assembly=waits) as service:
        for part in range(5):
            for signal in ("traces", "logs"):
                bodies = [body for _, logs, body in singles[part::5] if logs == (signal == "logs")]
                service.post(b"".join(bodies), signal).raise_for_status()
        service.wait_for(len(expected), "turns_total")
        trace_ids = {trace_id.hex() for trace_id, *_ in singles}
        eventually(lambda: all(service.get(f"/api/traces/{one}").json()["state"] != "waiting" for one in trace_ids))
        served = {turn["id"]: turn for trace_id in trace_ids for turn in service.turns(trace_id)}
    assert served.keys() == expected.keys()
    for turn_id, turn in served.items():
        del turn["results"]
        assert turn == expected[turn_id]
