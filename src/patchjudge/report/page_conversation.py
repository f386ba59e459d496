"""A conversation as data for the page: numbered steps with their cost, readable tool calls, and marks on edits."""

import json
import re
import shlex
from collections.abc import Sequence
from typing import Any

from patchjudge.answer_search.steps import Step, decoded, steps_of
from patchjudge.records.model import Message
from patchjudge.report.formatting import clip

LONGEST_MESSAGE = 20_000

_EDITING_TOOL = re.compile(r"edit|write_?file|^write$|patch|create_?file|replace|insert", re.IGNORECASE)
_EDITING_COMMAND = re.compile(
    r"\A(?:create|edit|insert)\b|\bstr_replace_editor +(?!view)"
    r"|\b(?:apply_patch|git apply|patch -p\d|tee)\b|\b(?:sed|perl) (?:-\w+ ){0,4}-\w{0,4}i"
    r"|\b(?:cat|echo|printf)\b[^\n|;&]{0,500}?(?<!2)>>? *+(?!/dev/|[&>])"
    r"""|\.write_text\(|\bopen\([^)\n]{1,200}["'][wa]b?["']"""
)


def conversation_data(conversation: Sequence[Message], paths: Sequence[str]) -> list[dict[str, Any]]:
    """`paths` are those of the patch's files. A step that edits names those that it mentions."""
    steps = {id(step.reply): step for step in steps_of(conversation)}
    return [_message(message) | _step(steps.get(id(message)), paths) for message in conversation]


def _message(message: Message) -> dict[str, Any]:
    content = decoded(message.content) if message.role == "tool" else message.content
    calls = [[call.name, _arguments(call.arguments)] for call in message.tool_calls]
    return {"role": message.role, "content": clip(content, LONGEST_MESSAGE), "calls": calls}


def _step(step: Step | None, paths: Sequence[str]) -> dict[str, Any]:
    if step is None:
        return {}
    usage = step.reply.usage
    return {
        "step": step.number,
        "tokens": usage and usage.tokens,
        "cost": usage and usage.cost,
        "edits": [path for path in paths if path in step.action] if _edits(step) else None,
    }


def _edits(step: Step) -> bool:
    """Whether it calls an editor or runs a command that writes a file. This reads the step, and may be wrong."""
    if step.scripts != ["view"] and any(_EDITING_TOOL.search(call.name) for call in step.reply.tool_calls):
        return True
    return any(_EDITING_COMMAND.search(script[:LONGEST_MESSAGE]) for script in step.scripts)


def _arguments(text: str) -> list[tuple[str, str]]:
    """Each argument's name and its value as text. What is not a JSON object is one argument with no name."""
    try:
        given = json.loads(text)
    except (ValueError, RecursionError):
        given = None
    named = given if isinstance(given, dict) else {"": text}
    return [(name, clip(_as_text(name, value), LONGEST_MESSAGE)) for name, value in named.items()]


def _as_text(name: str, value: object) -> str:
    if name == "command" and isinstance(value, list):
        return shlex.join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
