"""The built-in agent: ask a model, run the bash commands that it asks for, and show it the output, until it stops.

The next move follows from the saved messages alone, so resuming after a kill is the same code as starting.
"""

import math
import re
import threading
import tomllib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from patchjudge import llm
from patchjudge.agents.session import REMARK, Agent, Conversation, LimitReached, Session, shorten
from patchjudge.llm.usage import Prices
from patchjudge.llm.wire import document
from patchjudge.records.errors import Halted, InputError
from patchjudge.records.model import Message, ToolCall, Usage
from patchjudge.records.settings import AgentSettings
from patchjudge.util.limits import Limits, Spent
from patchjudge.util.plugins import read_small

MOST_BAD_REPLIES = 5
"""This many replies in a row with no usable command end the attempt."""

_BASH_PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}

CUT_OFF = "\n[cut off]"
"""Ends a saved reply that the server did not finish."""
MALFORMED = "\n[malformed call]"
"""Ends a saved reply whose tool call the server could not parse, and left out."""

# How models write a call. It is left in the text when the server does not know the markup, or the model got it wrong.
_RAW_CALL = re.compile(
    r"<(?:\w+:)?(?:tool_call|function_call|function=|invoke )|\[TOOL_CALLS\]|<\W(?:tool.call|python_tag|DSML)"
    r"""|to=functions\.|\A\s*\{\s*"name":\s*"bash\""""
)
_QUOTED = re.compile(r"`[^`\n]*`")

# Models are trained in other harnesses, and end as they learned to there.
_ENDING_TOOLS = {"submit", "finish"}
_ENDING_COMMAND = re.compile(r"""(?:^|&&|;)[ \t]*echo ["']?COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|\Asubmit\Z""", re.M)
_OPENING_FENCE = re.compile(r"(`{3,})(?:bash|sh|shell)", re.IGNORECASE)

_LEAST_OUTPUT = 400

_PLACEHOLDER = re.compile(r"\{\{ *(\w+) *\}\}")


Execute = Callable[[str], str]
"""Runs a command that the model gave, and returns what the model is told of it."""


class Action(NamedTuple):
    """One thing that a model's reply asks for: a command to run, the end of the attempt, or both."""

    command: str | None
    """None when there is nothing to run."""
    call_id: str | None = None
    ends: bool = False

    def answer(self, content: str) -> Message:
        return Message(role="tool" if self.call_id else "user", content=content, tool_call_id=self.call_id)


class Prompts:
    """The texts of prompts.toml, with any that the user's file replaces.

    `role` is PatchJudge's own file for another use of the loop. It may add texts and placeholders.
    """

    def __init__(self, replacements: Path | None = None, *, role: Path | None = None) -> None:
        self._texts: dict[str, str] = {}
        for path in filter(None, (Path(__file__).with_name("prompts.toml"), role)):
            self._texts |= tomllib.loads(path.read_text(encoding="utf-8"))
        if replacements:
            self._replace(replacements)

    def __call__(self, name: str, **values: object) -> str:
        """The named text with its placeholders filled in one pass, so an issue that holds `{{output}}` is unchanged."""
        return _PLACEHOLDER.sub(lambda found: str(values[found[1]]), self._texts[name])

    def _replace(self, path: Path) -> None:
        try:
            texts = tomllib.loads(read_small(path).decode("utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"Cannot read the prompts in {path}, which must be TOML in UTF-8: {error}") from None
        for name, text in texts.items():
            if name not in self._texts or not isinstance(text, str):
                raise InputError(f"{path}: `{name}` must be a string, and one of {', '.join(self._texts)}.")
            known = set(_PLACEHOLDER.findall(self._texts[name]))
            if unknown := set(_PLACEHOLDER.findall(text)) - known:
                choices = ", ".join(sorted(known)) or "none"
                raise InputError(f"{path}: `{name}` has no placeholder {min(unknown)}. It may use: {choices}.")
        self._texts |= texts


class ContextWindow:
    """The part of a conversation that is sent to the model, once all of it no longer fits.

    It shrinks only when the server refuses a request, and then by half, so that prompt caches stay useful.
    """

    def __init__(self, prompts: Prompts) -> None:
        self._prompts = prompts
        self._without_output = 0
        """How many of the first steps are sent without their output."""
        self._dropped = 0
        """How many of the first steps are not sent at all."""
        self._output_limit: int | None = None

    def view(self, messages: Sequence[Message]) -> list[Message]:
        systems = (message for message in reversed(messages) if message.role == "system")
        system = next(message for message in systems if not message.content.startswith(REMARK))
        task, *steps = _steps(messages)
        if self._dropped:
            note = self._prompts("steps_left_out", steps=self._dropped)
            task = [task[0].replace(content=f"{task[0].content}\n\n{note}")]
        view = [system, *task]
        for number, (reply, *outputs) in enumerate(steps[self._dropped :], self._dropped):
            view += [reply, *(self._fitted(output, number) for output in outputs)]
        return view

    def shrink(self, messages: Sequence[Message]) -> bool:
        """Old outputs go first, then old steps, then most of the last output. False when nothing is left to go."""
        _, *steps = _steps(messages)
        old = len(steps) - 1
        longest = max((len(output.content) for step in steps[-1:] for output in step[1:]), default=0)
        longest = min(longest, self._output_limit or longest)
        if self._without_output < old:
            self._without_output += (old - self._without_output + 1) // 2
        elif self._dropped < old:
            self._dropped += (old - self._dropped + 1) // 2
        elif longest > _LEAST_OUTPUT:
            self._output_limit = longest // 2
        else:
            return False
        return True

    def _fitted(self, output: Message, step: int) -> Message:
        if step < self._without_output:
            return output.replace(content=self._prompts("output_left_out"))
        return output.replace(content=shorten(output.content, self._output_limit)) if self._output_limit else output


class RunLimits:
    """A run's limits, which all its agents share. It counts steps and seconds, and its `budget` tokens and cost."""

    def __init__(self, settings: AgentSettings, earlier: Spent) -> None:
        self._limits = Limits(steps=settings.run_max_steps, seconds=settings.run_max_seconds)
        self._spent = earlier
        limits = settings.run_max_cost, settings.run_max_tokens
        self.budget = llm.Budget(*limits, earlier.usage, name="run_max_cost or run_max_tokens")
        self._lock = threading.Lock()

    def take_step(self) -> None:
        """Count a model call before it is made, so that workers cannot pass the limit together."""
        with self._lock:
            self._limits.enforce(self._spent)
            self._spent += Spent(Usage(calls=1))

    def add(self, *, steps: int = 0, seconds: float = 0.0) -> None:
        with self._lock:
            self._spent += Spent(Usage(calls=steps), seconds)


class BuiltinAgent(Agent):
    """`--model`: a model with one tool, bash. It gives commands as tool calls, or as fenced blocks of text.

    With other `prompts`, and perhaps another `client`, `converse` sets a model to other work than a patch.
    """

    def __init__(
        self,
        model: str,
        settings: AgentSettings,
        earlier: Spent,
        stop: threading.Event | None,
        *,
        prompts: Prompts | None = None,
        client: llm.Client | None = None,
        limits: RunLimits | None = None,
    ) -> None:
        self.name = model
        self._settings = settings
        self._prompts = prompts or Prompts(settings.agent_prompts)
        self._limits = limits or RunLimits(settings, earlier)
        self._client = client or llm.Client(model, settings.model_url, settings, budget=self._limits.budget, stop=stop)
        self._tools = [llm.Tool("bash", self._prompts("tool"), _BASH_PARAMETERS)]
        self._systems = {
            text: self._prompts("system", form=self._prompts("text_form" if text else "native_form"))
            for text in (True, False)
        }
        self._no_tools = settings.tool_calls == "text"
        self._no_price = False

    def check(self) -> None:
        self._client.check()

    def run(self, session: Session) -> str:
        task = self._prompts("task", issue=session.issue, workdir=session.workdir)
        return self.converse(session, task, partial(self.execute, session))

    def execute(self, session: Session, command: str) -> str:
        """Run the command in the session's sandbox, and return what the model is told of it."""
        room = self._settings.output_characters
        done = session.run(command, timeout=self._settings.command_timeout, max_output=16 * room)
        output = session.excerpt(done, room)
        return self._prompts("timed_out" if done.timed_out else "output", status=done.exit_code, output=output)

    def converse(self, session: Conversation, task: str, execute: Execute) -> str:
        """Ask the model and run its commands until it stops, and return the exit reason. It may raise LimitReached.

        To answer the model's last word, record a user's message and call this again.
        """
        window, saved = ContextWindow(self._prompts), len(session.messages)
        opening = [Message(role="system", content=self._systems[self._no_tools]), Message(role="user", content=task)]
        for message in opening[saved:]:
            session.record(message)
        while True:
            replies = [index for index, message in enumerate(session.messages) if message.role == "assistant"]
            if replies and self._act(session, replies[-1], execute, replayed=replies[-1] < saved):
                return "finished"
            if len(replies) >= MOST_BAD_REPLIES and all(
                self._is_bad(session, session.messages[index]) for index in replies[-MOST_BAD_REPLIES:]
            ):
                return "bad_replies"
            self._ask(session, window)

    def _ask(self, session: Conversation, window: ContextWindow) -> None:
        session.check()
        # Prices that are first known on a resume also count for the earlier calls.
        usage = self._client.meter.priced(session.usage)
        if limit := Limits.of_attempt(self._settings).reached(Spent(usage)):
            raise LimitReached.of(limit)
        self._no_price |= usage.cost is None
        if self._settings.max_cost and self._no_price:
            raise Halted("max_cost is set, but the cost is unknown. Set model_input_price and model_output_price.")
        tools = None if self._choose_form(session) else self._tools
        self._limits.take_step()
        try:
            reply = self._client.complete(
                window.view(session.messages),
                tools=tools,
                temperature=self._settings.temperature,
                max_tokens=self._settings.reply_tokens,
            )
        except llm.CallFailed as error:
            self._limits.add(steps=error.usage.calls - 1)
            self._recover(session, window, error)
        else:
            ending = CUT_OFF if reply.cut_off else MALFORMED if reply.malformed else ""
            session.record(reply.message.replace(content=reply.message.content + ending), waited=reply.waited)
            self._limits.add(seconds=session.messages[-1].seconds)

    def _recover(self, session: Conversation, window: ContextWindow, error: llm.CallFailed) -> None:
        # What was billed must be in the record whatever happens next. Only a refusal is the model's own word.
        if isinstance(error, llm.Refused) and error.usage.calls:
            session.record(Message(role="assistant", content=f"[{error}]{CUT_OFF}", usage=error.usage))
        elif error.usage != Usage():
            session.record(Message(role="system", content=f"{REMARK}{error}]", usage=error.usage), waited=math.inf)
        if isinstance(error, llm.ToolsUnsupported) and self._settings.tool_calls == "auto":
            self._no_tools = True
        elif isinstance(error, llm.Refused):
            raise LimitReached("refused")
        elif not isinstance(error, llm.ContextOverflow):
            raise error
        elif not window.shrink(session.messages):
            # A server that cuts even the task is set up wrongly, which says nothing of the model.
            raise error if isinstance(error, llm.PromptCut) else LimitReached("context_limit")

    def _choose_form(self, session: Conversation) -> bool:
        """True for the text form. A change of form is a new system message, which takes the place of the old."""
        if self._no_tools and not self._in_text_form(session):
            session.record(Message(role="system", content=self._systems[True]))
        return self._in_text_form(session)

    def _in_text_form(self, session: Conversation) -> bool:
        return any(message.role == "system" and message.content == self._systems[True] for message in session.messages)

    def _act(self, session: Conversation, index: int, execute: Execute, *, replayed: bool) -> bool:
        """Do what is left of the reply at `index`. True if it ends the attempt."""
        reply = session.messages[index]
        answered = sum(message.role != "system" for message in session.messages[index + 1 :])
        actions = self._actions(session, reply)
        if not actions and (complaint := self._complaint(session, reply)):
            if not answered:
                session.record(Message(role="user", content=complaint))
            return False
        if answered > len(actions):
            return False  # The caller has answered what was to be the last word.
        # A model that writes several blocks has imagined the output of the first.
        extra = not reply.tool_calls and len(actions) > 1
        actions = actions[:1] if extra else actions
        if replayed and (actions[answered:] or not actions):
            session.replay(reply)
        for action in actions[answered:]:
            self._perform(session, action, execute, f"\n\n{self._prompts('extra_blocks')}" if extra else "")
        return not actions or any(action.ends for action in actions)

    def _complaint(self, session: Conversation, reply: Message) -> str | None:
        """What to tell a model whose reply has no action. None if that reply is its last word."""
        if reply.content.endswith(CUT_OFF):
            return self._prompts("cut_off")
        said = _QUOTED.sub("", reply.content.rpartition("</think>")[2])
        if reply.content.endswith(MALFORMED) or _RAW_CALL.search(said):
            form = self._prompts("text_form" if self._in_text_form(session) else "native_form")
            return self._prompts("unparsed_call", form=form)
        return None

    def _actions(self, session: Conversation, reply: Message) -> list[Action]:
        if reply.tool_calls or self._settings.tool_calls == "native":
            return tool_actions(reply)
        # Some servers ignore tools without a word. But once a model has called one, a block is only an example.
        has_called = not self._no_tools and any(message.tool_calls for message in session.messages)
        return [] if has_called else fenced_actions(reply)

    def _is_bad(self, session: Conversation, reply: Message) -> bool:
        return all(action.command is None for action in self._actions(session, reply))

    def _perform(self, session: Conversation, action: Action, execute: Execute, remark: str) -> None:
        if action.command is None:
            session.record(action.answer("" if action.ends else self._prompts("bad_call")))
            return
        session.finish_step(action.command, action.answer(execute(action.command) + remark))
        self._limits.add(seconds=session.messages[-1].seconds)


def with_prices(usage: Usage, settings: AgentSettings) -> Usage:
    """The usage with its cost. Prices that are first given on a resume also count for the earlier calls."""
    prices = Prices.of(settings)
    return prices.applied(usage) if prices and usage.cost is None else usage


def tool_actions(reply: Message) -> list[Action]:
    """The actions in a reply's tool calls."""
    return [_tool_action(call) for call in reply.tool_calls]


def fenced_actions(reply: Message) -> list[Action]:
    """The actions in a reply's fenced blocks, apart from those in its reasoning."""
    return [_command_action(command) for command in _fenced_commands(reply.content.rpartition("</think>")[2])]


def _tool_action(call: ToolCall) -> Action:
    command = document(call.arguments.encode(errors="replace")).get("command")
    if call.name == "bash" and isinstance(command, str):
        return _command_action(command, call.id)
    return Action(None, call.id, ends=call.name in _ENDING_TOOLS)


def _command_action(command: str, call_id: str | None = None) -> Action:
    return Action(command, call_id, ends=bool(_ENDING_COMMAND.search(command.strip())))


def _fenced_commands(text: str) -> Iterator[str]:
    lines = iter(text.replace("\r\n", "\n").split("\n"))
    for line in lines:
        start = max(line.find("```"), 0)
        if opening := _OPENING_FENCE.fullmatch(line[start:].rstrip()):
            indent = "" if line[:start].strip() else line[:start]
            body: list[str] = []
            for inner in lines:
                if inner.strip() == opening[1]:
                    yield "\n".join(body)
                    break
                body.append(inner.removeprefix(indent))


def _steps(messages: Sequence[Message]) -> list[list[Message]]:
    """The task, then each reply with its outputs."""
    steps: list[list[Message]] = [[]]
    for message in messages:
        if message.role == "assistant":
            steps.append([])
        if message.role != "system":
            steps[-1].append(message)
    return steps
