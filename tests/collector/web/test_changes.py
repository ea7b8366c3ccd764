import json
import subprocess
from random import Random

import pytest

from collector.store import outcomes, results
from collector.store.browsing import Filter
from collector.store.results import StoredResult
from tests.service import SPANJUDGE, Service
from tests.spans import request, turn

PROMPT = "You report the weather."


def made(random, failure_rate=0.05, **replaced):
    """A turn, with some of its words replaced. Every user has a line of their own in the system prompt."""
    spans = turn(tool_fails=random.random() < failure_rate, attributes={"gen_ai.agent.version": "v1"})
    prompt = json.dumps(f"{replaced.pop('prompt', PROMPT)}\nThe user is number {random.random()}.")[1:-1]
    for attribute in (attribute for span in spans for attribute in span.attributes):
        for old, new in {PROMPT: prompt, **replaced}.items():
            attribute.value.string_value = attribute.value.string_value.replace(old, new)
    return spans


def either(random, share, one, other):
    return made(random, **(one if random.random() < share else other))


BAD = {"failure_rate": 0.7}
# What is sent before and after, and the cause. Beside most causes a harmless change comes at the same time.
STORIES = {
    "a model": (made, lambda r: either(r, 0.4, {**BAD, "scripted": "tiny"}, {"v1": "v2"}), ("model", "tiny")),
    "a release for all": (
        made,
        lambda r: either(r, 0.5, {**BAD, "v1": "v2"}, {**BAD, "v1": "v2", "scripted": "big"}),
        ("agent_version", "v2"),
    ),
    "a release of an agent that never failed": (
        lambda r: either(r, 0.6, {"failure_rate": 0, "travel": "support"}, {}),
        lambda r: made(r, **r.choice([{"failure_rate": 1, "v1": "v2"}] * 2 + [{"failure_rate": 0}]), travel="support"),
        ("agent_version", "v2"),
    ),
    "a tool breaks": (
        lambda r: either(r, 0.3, {"get_weather": "radar"}, {}),
        lambda r: either(r, 0.3, {**BAD, "get_weather": "radar", "v1": "v2"}, {"v1": "v2"}),
        ("tool", "radar"),
    ),
    "a bad tool is used more": (
        lambda r: either(r, 0.05, {**BAD, "get_weather": "radar"}, {}),
        lambda r: either(r, 0.5, {**BAD, "get_weather": "radar"}, {}),
        ("tool", "radar"),
    ),
}


def play(bench, before, after, size=60):
    random = Random(0)
    for source in (before, before, after, after):
        bench.receive(request(*(source(random) for _ in range(size))))
        bench.after(300)
    bench.now += 1


@pytest.mark.parametrize("story", STORIES)
def test_the_cause_is_ranked_first(bench, client, story):
    before, after, cause = STORIES[story]
    play(bench, before, after)
    # The last has nothing before it, so the drop is looked for within it.
    for since, found_window in (("", True), ("9m", False), ("1h", True)):
        changes = client.get("/api/changes", params={"since": since}).json()
        assert (changes["evaluator"], changes["clear"], changes["found_window"]) == (
            "no_tool_errors",
            True,
            found_window,
        )
        first = changes["causes"][0]
        assert (first["kind"], first["value"]) == cause and first["share"] > 0.8
    assert all(other["bystander"] for other in changes["causes"][1:])
    example = client.get("/api/turns/{trace_id}/{span_id}".format(**first["examples"][0]))
    assert cause[1] in example.text and example.json()["turn"]["results"][0]["label"] == "fail"


def test_a_changed_prompt_is_found_among_users_details_and_shown(bench, client):
    play(bench, made, lambda random: either(random, 0.5, {**BAD, "prompt": "Guess <freely>."}, {}))
    first = client.get("/api/changes").json()["causes"][0]
    assert (first["kind"], first["added_lines"], first["removed_lines"]) == (
        "system_prompt",
        ["Guess <freely>."],
        [PROMPT],
    )
    assert "<ins>Guess &lt;freely&gt;.</ins>" in client.get("/changes").text


def test_two_causes_both_stand(bench, client):
    def after(random):
        return made(random, **random.choice([{**BAD, "scripted": "tiny"}, {**BAD, "get_weather": "radar"}, {}]))

    play(bench, made, after)
    causes = client.get("/api/changes").json()["causes"]
    assert {cause["value"] for cause in causes if not cause["bystander"]} == {"tiny", "radar"}


def test_steady_traffic_shows_no_clear_drop(bench, client):
    play(bench, made, made)
    assert not client.get("/api/changes").json()["clear"]


def test_a_sample_estimates_the_whole(bench, client, monkeypatch):
    play(bench, *STORIES["a model"][:2], size=250)
    exact = client.get("/api/changes?since=9m").json()
    monkeypatch.setattr(outcomes, "_WANTED", 50)
    sampled = client.get("/api/changes?since=9m").json()
    assert exact["after"]["rate"]["passed"] + exact["after"]["rate"]["failed"] == 500
    assert sampled["estimated"] and sampled["causes"][0]["value"] == "tiny"
    assert sampled["extra_failures"] == pytest.approx(exact["extra_failures"], rel=0.5)
    assert sampled["after"]["rate"]["low"] < exact["after"]["rate"]["low"] + 0.1


def test_late_and_targeted_verdicts_are_in_no_sample(bench):
    for wait in (6, 400):
        bench.receive(request(turn(), turn(tool_fails=True)))
        bench.after(wait)
    stored = bench.turns()
    verdict = stored[0].checks[0].model_copy(update={"name": "quality", "metric": "quality", "label": "fail"})
    given = [(0, "random", "1"), (0, "targeted", "2"), (1, "targeted", "2"), (2, "late", "1")]
    rows = [
        StoredResult(stored[at].seq, sample, True, bench.now, verdict.model_copy(update={"version": version}))
        for at, sample, version in given
    ]
    bench.store.write(lambda connection: results.add(connection, rows))
    with bench.store.read() as connection:
        checked, judged = (
            outcomes.sample(connection, Filter(evaluator=name), bench.now - 900, bench.now + 1, bench.now)
            for name in ("no_tool_errors", "quality")
        )
    assert checked == [(stored[0].seq, False, 1, None), (stored[1].seq, True, 1, None)]
    assert judged == [(stored[0].seq, True, 1, "1")]


def test_the_demos_bad_release_is_ranked_first(tmp_path):
    with Service(tmp_path) as service:
        demo = ["demo", "--send-to", service.http_url, "--rate", "60", "--duration", "6", "--regress-after", "3"]
        subprocess.run([SPANJUDGE, *demo], check=True)
        service.wait_for(30, "evaluations_total", evaluator="valid_tool_arguments", result="fail")
        for query in ("", "?since=1h", "?service=shop-support&environment=demo&agent=support&evaluator=no_tool_errors"):
            first = service.get(f"/api/changes{query}").json()["causes"][0]
            assert (first["kind"], first["value"]) == ("agent_version", "2.4.0")
