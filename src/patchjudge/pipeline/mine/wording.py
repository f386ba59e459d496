"""A mined task's statement: its issue, pull request or commit messages, and a model's rewriting of that."""

import re
from pathlib import Path
from typing import Literal

from patchjudge import llm
from patchjudge.agents.builtin import Prompts
from patchjudge.code.patterns import any_of
from patchjudge.pipeline.audit.statement import Needs, review_statement
from patchjudge.pipeline.mine.github import CLOSES, GitHub
from patchjudge.records.base import Blob, Log, Record
from patchjudge.records.errors import ModelError
from patchjudge.records.model import Message
from patchjudge.records.task import Task

Source = Literal["issue", "pull request", "commit message", "model"]

PROMPTS = Prompts(role=Path(__file__).with_name("prompts.toml"))
LONGEST_STATEMENT = 64_000
_LONGEST_PART, _MOST_TARGETS = 24_000, 30
_DRAFTS = 2

_NUMBER = r"(?:(?:[\w.-]{1,100}/[\w.-]{1,100})?#\d+|https://[\w.-]+/[\w.-]+/[\w.-]+/(?:pull|issues|commit)/[\w#-]+)"
_POINTS_TO_THE_FIX = any_of(
    rf"""
    (?P<code>^[ \t]*```[^`\n]*$(?s:.*?)^[ \t]*```|`[^`\n]+`)
    <!--(?s:(?!<!--).)*?-->
    [ \t]?\((?:{CLOSES})?{_NUMBER}(?:, {_NUMBER})*\)
    \b{CLOSES}{_NUMBER}[.,:]?
    ^[ \t]*(?:(?:signed-off|co-authored|reviewed|reported|tested)-by|change-id|claude-session): .*
    ^[ \t]*[\w-]{{1,30}}-by: .*@.*
    ^(?:\* )?merge (?:pull request|(?:remote-tracking )?branch) .*
    ^\(cherry picked from .*
    ^-{{9}}$
    """,
    re.IGNORECASE | re.MULTILINE,
)


class Statement(Record):
    """What a task asks for, and where that comes from."""

    text: str
    source: Source


def original(commit: str, messages: str, github: GitHub | None) -> Statement:
    """The issues that the change closes, else its pull request, else its commit messages."""
    pull = github.pull_request(commit) if github else None
    if github and (issues := github.issues_closed_by(f"{pull.text if pull else ''}\n{messages}")):
        return Statement(text=_cleaned("\n\n".join(issue.text for issue in issues)), source="issue")
    if pull:
        return Statement(text=_cleaned(pull.text), source="pull request")
    # A squashed or merged branch repeats its title in its commits.
    paragraphs: dict[str, str] = {}
    for paragraph in _cleaned(messages).split("\n\n"):
        paragraphs.setdefault(paragraph.removeprefix("* ").strip(), paragraph)
    return Statement(text="\n\n".join(paragraphs.values()), source="commit message")


def question(task: Task, needs: Needs) -> list[Message]:
    """What a model is asked, for a task that has its original statement and its lists."""
    asked = PROMPTS(
        "statement",
        description=_shortened(Blob.of(task.problem_statement)),
        reference=_shortened(task.reference),
        tests=_shortened(task.test_patch),
        targets="\n".join(task.fail_to_pass[:_MOST_TARGETS]),
        needs="\n".join((*needs.names, *needs.messages)),
    )
    return [Message(role="system", content=PROMPTS("statement_system")), Message(role="user", content=asked)]


def rewritten(task: Task, needs: Needs, client: llm.Client, replies: Log[Message]) -> Statement:
    """The model's statement. It gets one more try if the first is vague, leaky or unfair. Raises ModelError.

    Each reply is saved in `replies` before it is read, and is not paid for again.
    """
    messages, saved = question(task, needs), [reply for reply in replies if reply.content]
    for number in range(_DRAFTS):
        reply = saved[number] if number < len(saved) else _ask(client, messages, replies)
        text = reply.content.rpartition("</think>")[2].strip()[:LONGEST_STATEMENT]
        if not (problems := review_statement(task.replace(problem_statement=text), needs).problems):
            break
        complaint = PROMPTS("bad_statement", problems=" ".join(problem.message for problem in problems))
        messages += [Message(role="assistant", content=reply.content), Message(role="user", content=complaint)]
    return Statement(text=text, source="model")


def _ask(client: llm.Client, messages: list[Message], replies: Log[Message]) -> Message:
    """A call that gives no whole text is saved as an empty reply, for its cost."""
    try:
        reply = client.complete(messages)
    except llm.CallFailed as error:
        replies.append(Message(role="assistant", content="", usage=error.usage))
        raise
    is_whole = not reply.cut_off and reply.message.content.rpartition("</think>")[2].strip()
    replies.append(reply.message if is_whole else reply.message.replace(content=""))
    if not is_whole:
        raise ModelError(f"{client.model} gave an empty statement, or one that was cut off.")
    return reply.message


def _cleaned(text: str) -> str:
    """Without a template's comments, the names of people, and the numbers by which an agent could look up the fix.

    Code in backticks stays as it is.
    """
    kept = _POINTS_TO_THE_FIX.sub(r"\g<code>", text[:LONGEST_STATEMENT].replace("\r\n", "\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, kept.split("\n")))).strip()


def _shortened(blob: Blob | None) -> str:
    text = blob.text() if blob else ""
    return text if len(text) <= _LONGEST_PART else f"{text[:_LONGEST_PART]}\n[The rest is left out.]"
