"""A conversation as steps: what the agent wrote, what it ran, and what came back, whichever program's form it has."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from patchjudge.records.model import Message
from patchjudge.util.bash import simple_commands

_COMMAND_KEYS = {"command", "commands", "cmd", "chars", "keystrokes", "script", "code"}
"""The arguments under which tools take something to run. Others hold paths, patterns and the contents of files."""
_COMMAND_IN_TEXT = re.compile(
    r"^```[\w-]*[ \t]*\n(.*?)^```"
    r"|<(?:command|bash|execute_bash|execute_ipython|parameter=command)>(.*?)(?:</\w|\Z)"
    r"|^Running command: (.*)",
    re.DOTALL | re.MULTILINE,
)
"""How a model without tools marks a command, and how early OpenHands reports one."""
_COMMAND_IN_CODE = re.compile(r"""\b(?:cmd|command)["']?\s*[:=]\s*(["'`])((?:\\.|(?!\1)[^\\])*)\1""", re.DOTALL)
"""A tool may take a program that calls the other tools."""
_SHELL_OPTION = re.compile(r"-l?c")
_LONGEST_SCRIPT = 100_000


@dataclass
class Step:
    """One reply of the model, with the messages that answered it."""

    number: int
    reply: Message
    answers: list[Message]

    @property
    def has_action(self) -> bool:
        return bool(self.reply.tool_calls or self.scripts)

    @cached_property
    def written(self) -> str:
        """All of the reply, with its tools' arguments decoded."""
        return "\n".join([self.reply.content, *(decoded(call.arguments) for call in self.reply.tool_calls)])

    @cached_property
    def action(self) -> str:
        """The reply without its prose."""
        return "\n".join([decoded(call.arguments) for call in self.reply.tool_calls] or self.scripts)

    @cached_property
    def output(self) -> str:
        return "\n".join(decoded(message.content) for message in self.answers)

    @cached_property
    def scripts(self) -> list[str]:
        """What it gave a shell. A block in a reply that nothing answers is only a remark."""
        if self.reply.tool_calls:
            return [script for call in self.reply.tool_calls for script in _scripts(call.arguments)]
        return ["".join(found) for found in _COMMAND_IN_TEXT.findall(self.reply.content)] if self.answers else []

    @cached_property
    def commands(self) -> list[list[str]]:
        """The words of each simple command, with those of a script that is given to `bash -c`."""
        commands = [words for script in self.scripts for words in simple_commands(script[:_LONGEST_SCRIPT]) if words]
        for words in commands:
            for program, option, script in zip(words, words[1:], words[2:], strict=False):
                if program.endswith("sh") and _SHELL_OPTION.fullmatch(option):
                    commands += filter(None, simple_commands(script))
        return commands


def steps_of(conversation: Iterable[Message]) -> Iterator[Step]:
    """Steps are numbered from 1. What comes before the first reply is the task, and is left out."""
    step = None
    for message in conversation:
        if message.role == "assistant" and not message.replayed:
            yield from [step] if step else []
            step = Step(step.number + 1 if step else 1, message, [])
        elif step and message.role in ("user", "tool"):
            step.answers.append(message)
    yield from [step] if step else []


def decoded(text: str) -> str:
    """The text, with each line that is JSON, or the whole if it is, replaced by the strings in it."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return "\n".join(string for _, string in _strings(json.loads(text)))
    lines = text.split("\n")
    if len(lines) == 1:
        return text
    return "\n".join(decoded(line) if "\\n" in line else line for line in lines)


def _scripts(arguments: str) -> list[str]:
    try:
        return [string for key, string in _strings(json.loads(arguments)) if key in _COMMAND_KEYS]
    except (ValueError, RecursionError):
        literals = (literal for _, literal in _COMMAND_IN_CODE.findall(arguments))
        return [re.sub(r"\\([\"'`\\])", r"\1", literal.replace("\\n", "\n")) for literal in literals]


def _strings(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string in a JSON value, with its key. A command that is a list of words becomes one string."""
    match value:
        case str():
            yield key, value
        case [str(), *_] if key == "command":
            yield key, shlex.join(map(str, value))
        case list():
            for each in value:
                yield from _strings(each, key)
        case dict():
            for name, each in value.items():
                yield from _strings(each, name)
