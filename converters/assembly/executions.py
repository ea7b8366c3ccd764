"""Reads what the spans of tools, retrievers and sub-agents say about the calls that they ran."""

from collections.abc import Sequence

from converters.assembly.calls import ask
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.content.items import UNKNOWN, Execution, Said
from converters.spans import Kind, Span
from converters.values import label


def executions_of(scope: Scope, inner: dict[Span, list[Span]], told: dict[Scope, Story]) -> list[Execution]:
    """Its tools, and as tools too the sub-agents that it ran without one."""
    by_span = {tool: _execution(tool, inner.get(tool, ())) for tool in scope.tools}
    found = list(by_span.values())
    for child in scope.children:
        story = told[child]
        answer = UNKNOWN if story.answer is None else story.answer
        if child.via in by_span:
            if by_span[child.via].value is UNKNOWN and by_span[child.via].ending is None:
                by_span[child.via].value = answer
        elif not child.called:
            asked = next((e.text for e in reversed(story.query) if type(e) is Said and e.role == "user"), None)
            ending = None if story.status == "completed" else story.status
            arguments = UNKNOWN if asked is None else {"request": asked}
            name = child.name or "agent"
            found.append(Execution(None, name, arguments, answer, True, child.start, child.end, ending, story.error))
    return sorted(found, key=lambda execution: execution.start) if scope.children else found


def _execution(span: Span, inner: Sequence[Span]) -> Execution:
    run: Execution = ask([span], "execution") or Execution(None, label(span.name) or "tool")
    run.start, run.end, run.error = span.start, span.end, span.error
    run.ending = run.ending or span.ending
    if len(span.dialects) > 1 and UNKNOWN in (run.arguments, run.value) and run.ending is None:
        second = span.dialects[1].execution(span)
        run.arguments = second.arguments if run.arguments is UNKNOWN else run.arguments
        run.value = second.value if run.value is UNKNOWN else run.value
    for nested in inner:
        other = ask([nested], "execution")
        if other and (other.name == run.name or nested.kind is Kind.RETRIEVAL):
            run.value = other.value if run.value is UNKNOWN and run.ending is None else run.value
        if other and other.name == run.name and span.kind is nested.kind:
            run.id = run.id or other.id
            run.arguments = other.arguments if run.arguments is UNKNOWN else run.arguments
            # Only the last attempt counts, where a client tried again.
            run.ending, run.error = span.ending or nested.ending, span.error or nested.error
    return run
