import json
import re

import pytest
from playwright.sync_api import expect

from tests.scripted_judge import ScriptedJudge
from tests.service import Service, eventually
from tests.spans import request, trace_of, turn

HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}"
REASON = "No tool result says that it is sunny."


def scores(asked):
    if "onerror" in asked.transcript:
        return {"groundedness": {"score": 1, "reason": HOSTILE}}
    return {"groundedness": {"score": 2, "reason": REASON}} if "sunny" in asked.transcript else {}


@pytest.fixture(scope="module")
def judge():
    with ScriptedJudge(scores=scores) as judge:
        yield judge


@pytest.fixture(scope="module")
def service(tmp_path_factory, judge):
    settings = {"judge": {"model": "scripted", "base_url": judge.url}}
    settings["web"] = {"trace_url": "http://localhost:16686/trace/{trace_id}"}
    with Service(tmp_path_factory.mktemp("pages"), **settings) as service:
        hostile = turn(agent=HOSTILE, conversation=HOSTILE, question=HOSTILE, answer=HOSTILE, tool_fails=True)
        for span in hostile:
            for attribute in span.attributes:
                name = HOSTILE if attribute.key == "gen_ai.tool.name" else json.dumps(HOSTILE)[1:-1]
                attribute.value.string_value = attribute.value.string_value.replace("get_weather", name)
        service.hostile = f"{trace_of(hostile)}/{hostile[-1].span_id.hex()}"
        sunny = [turn(question=f"Question {number}?", answer="It is sunny.") for number in range(2)]
        service.send(request(*sunny, *(turn() for _ in range(6))), request(hostile, service=HOSTILE))
        service.wait_for(9, "evaluations_total", evaluator="output_quality")
        yield service


def test_two_clicks_lead_from_the_overview_to_a_reason_and_one_more_to_the_prompt(page, service, judge):
    page.goto(service.web_url)
    row = page.locator(".agent", has_text="travel").get_by_role("row", name="output_quality")
    expect(row).to_contain_text(re.compile(r"75\.0%\s+40\.9–92\.9%\s+8"))
    row.get_by_role("link", name="2 failed").click()
    page.get_by_role("link", name="Question 1?").click()

    verdict = page.locator(".verdict.component.fail")
    expect(verdict).to_contain_text(re.compile(rf"groundedness\s*score 2.*{REASON}.*scripted · version \w+", re.S))
    expect(page.locator(".tool")).to_contain_text(re.compile("get_weather.*Oslo.*snow", re.S))
    backend = f"http://localhost:16686/trace/{page.url.split('/')[4]}"
    expect(page.get_by_role("link", name="Open the trace")).to_have_attribute("href", backend)

    page.get_by_role("link", name="What the judge saw").click()
    [asked] = [asked for asked in judge.requests if "Question 1?" in asked.transcript]
    expect(page.locator("pre")).to_have_count(3)
    assert page.locator("pre").all_text_contents()[:2] == [message["content"] for message in asked.body["messages"]]


def test_verdicts_are_marked_by_keyboard_and_by_mouse(page, service):
    page.goto(f"{service.web_url}/turns?agent=travel&evaluator=output_quality.groundedness&result=fail")
    page.keyboard.press("j")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    first = page.url
    with page.expect_navigation():
        page.keyboard.type("rwn")
    expect(page.locator(".message.user")).to_contain_text("Question 0?")
    right = page.locator("[data-first]").get_by_role("button", name="Right")
    for pressed in ("true", "false", "true"):
        right.click()
        expect(right).to_have_attribute("aria-pressed", pressed)

    page.goto(first)
    expect(page.locator("[data-first] [aria-pressed=true]")).to_have_text("Wrong")
    page.get_by_role("link", name="Calibration").click()
    expect(page.locator(".confusion tbody td")).to_have_text(["0", "1", "0", "1"])
    page.get_by_role("link", name="should pass").click()
    expect(page.locator(".message.user")).to_contain_text("Question 1?")


def test_hostile_text_stays_text_and_no_page_is_wider_than_a_phone(page, service):
    page.set_viewport_size({"width": 360, "height": 700})
    fetched = []
    page.on("request", lambda sent: fetched.append(sent.url))
    own = service.get(f"/api/turns/{service.hostile}").json()
    paths = ["/", "/turns", "/conversations", f"/conversations/{own['conversation']}", f"/turns/{service.hostile}"]
    paths += [f"/turns/{service.hostile}/prompt", f"/traces/{own['turn']['trace_id']}", f"/changes?agent={HOSTILE}"]
    for path in paths:
        page.goto(service.web_url + path)
        assert HOSTILE[3:] in page.locator("main").text_content(), path
        assert page.locator("main img, main script, [onerror]").count() == 0, path
        assert page.locator("html").bounding_box()["width"] == 360, path
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360, path
    assert all(url.startswith(service.web_url) and not url.endswith("/x") for url in fetched)

    page.goto(f"{service.web_url}/turns/{service.hostile}")
    for place in ("h1", ".message.user p", ".message.assistant p", ".tool header b"):
        expect(page.locator(place)).to_have_text(HOSTILE)


def test_a_labelled_file_is_compared_on_the_page(page, service, tmp_path):
    rows = [(HOSTILE, "It is sunny.", True), ("b", "It is sunny.", False), ("c", "It snows.", True)]
    lines = [
        json.dumps(
            {"id": name, "query": "Weather?", "context": "Snow.", "response": said, "labels": {"groundedness": ok}}
        )
        for name, said, ok in rows
    ]
    (tmp_path / "labelled.jsonl").write_text("\n".join([*lines, "{broken"]))
    page.goto(f"{service.web_url}/calibration")
    page.get_by_label("Labelled file").set_input_files(tmp_path / "labelled.jsonl")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#compared .confusion tbody td")).to_have_text(["1", "1", "0", "1"], timeout=20_000)
    expect(page.locator("#compared")).to_contain_text(HOSTILE)
    expect(page.locator("#compared")).to_contain_text("line 4: not valid JSON")


def test_from_signing_in_on_an_empty_store_to_a_turn_judged_on_request(page, tmp_path, judge):
    settings = {"judge": {"model": "scripted", "base_url": judge.url}, "sampling": {"rate": 0}}
    with Service(tmp_path, web={"token": "open sesame+1"}, **settings) as service:
        page.goto(f"{service.web_url}/?since=1h#main")
        for token in ("wrong", "open sesame+1"):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign in").click()
            expect(page.get_by_role("alert")).to_have_count(int(token == "wrong"))
        expect(page).to_have_url(f"{service.web_url}/?since=1h#main")
        assert page.evaluate("() => document.cookie") == ""

        expect(page.locator("main")).to_contain_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={service.http_url}")
        spans = turn(answer="It is sunny.")
        service.send(request(spans))
        expect(page.get_by_role("heading", name="travel")).to_be_visible(timeout=20_000)

        page.keyboard.press("/")
        page.keyboard.type(f"00-{trace_of(spans)}-00f067aa0ba902b7-01\n")
        expect(page.locator(".note")).to_contain_text("not sampled")
        page.get_by_role("button", name="Judge this now").click()
        expect(page.locator(".verdict.component.fail")).to_contain_text(REASON, timeout=20_000)
        expect(page.get_by_role("button", name="Judge this now")).to_have_count(0)
        eventually(lambda: service.metric("evaluations_total", evaluator="output_quality", sample="targeted") == 1)

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
    assert "sesame" not in service.log.read_text()
