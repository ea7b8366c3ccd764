"""Says which switch would bring what a turn lacks."""

from converters.assembly.outcomes import has_top
from converters.assembly.story import Story
from converters.assembly.tree import Scope
from converters.dialects.genai import GenAI
from converters.schema import Missing


def remedy(scope: Scope, story: Story, cut_at: int) -> str | None:
    missing, advice = story.missing, []
    lacks_answer = Missing.ANSWER in missing and story.status == "completed"
    if cut_at:
        advice.append("Raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT.")
    elif any(span.dropped for span in scope.members):
        advice.append("Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT from 128.")
    elif _lacks_content(story, lacks_answer):
        dialects = [span.dialects[0] for span in (*scope.heads, *(story.calls[0].spans if story.calls else ()))]
        advice.append(next((dialect for dialect in dialects if type(dialect) is not GenAI), dialects[0]).remedy)
    elif lacks_answer and not has_top(scope):
        advice.append("The end of the run never arrived: flush the tracer provider before the process exits.")
    elif lacks_answer:
        advice.append("Record what the run returned in gen_ai.output.messages on the agent's span.")
    elif Missing.HISTORY in missing or (Missing.USER_MESSAGE in missing and story.inherited):
        advice.append("Set gen_ai.conversation.id, so that the history that the provider keeps can be restored.")
    elif Missing.TOOL_RESULTS in missing:
        advice.append("Record each tool's result and each retrieved passage; a provider may need to be asked for them.")
    if Missing.TOOL_STATUS in missing and not scope.tools:
        advice.append("Run each tool in an execute_tool span, whose status says whether it failed.")
    if Missing.TOOL_DEFINITIONS in missing:
        advice.append("Record gen_ai.tool.definitions on the agent's or the model's span.")
    return " ".join(advice) or None


def _lacks_content(story: Story, lacks_answer: bool) -> bool:
    if story.missing >= {Missing.USER_MESSAGE, Missing.SYSTEM_PROMPT} or Missing.TOOL_ARGUMENTS in story.missing:
        return True
    return lacks_answer and bool(story.calls) and not story.calls[-1].requests
