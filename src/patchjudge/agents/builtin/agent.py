"""Ask the model, run what it asks for, and show it the output, until it stops asking.

The next move follows from the saved messages alone, so going on after a kill is the same code as starting.
"""

import threading

from patchjudge import llm
from patchjudge.agents.builtin.actions import CUT_OFF, Action, blocks_in, calls_in
from patchjudge.agents.builtin.limits import RunLimits, check_attempt, priced
from patchjudge.agents.builtin.prompts import Prompts
from patchjudge.agents.builtin.window import Window
from patchjudge.agents.session import Agent, LimitReached, Session
from patchjudge.records.errors import Halted
from patchjudge.records.model import Message
from patchjudge.records.settings import AgentSettings
from patchjudge.util.limits import Spent

MOST_BAD_REPLIES = 5
"""In a row."""

_PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}


class BuiltinAgent(Agent):
    def __init__(self, model: str, settings: AgentSettings, earlier: Spent, stop: threading.Event | None) -> None:
        self.name = model
        self._settings = settings
        self._prompts = Prompts(settings.agent_prompts)
        self._limits = RunLimits(settings, earlier)
        paid = priced(earlier.usage, settings)
        budget = llm.Budget(settings.run_max_cost, settings.run_max_tokens, paid, name="run_max_cost or run_max_tokens")
        self._client = llm.Client(model, settings.model_url, settings, budget=budget, stop=stop)
        self._tools = [llm.Tool("bash", self._prompts("tool"), _PARAMETERS)]
        self._systems = {
            text: self._prompts("system", form=self._prompts("text_form" if text else "native_form"))
            for text in (True, False)
        }
        self._no_tools = settings.tool_calls == "text"
        self._no_price = False

    def check(self) -> None:
        self._client.check()

    def run(self, session: Session) -> str:
        window, saved = Window(self._prompts), len(session.messages)
        task = self._prompts("task", issue=session.issue, workdir=session.workdir)
        opening = [Message(role="system", content=self._systems[self._no_tools]), Message(role="user", content=task)]
        for message in opening[saved:]:
            session.record(message)
        while True:
            replies = [index for index, message in enumerate(session.messages) if message.role == "assistant"]
            if replies and self._act(session, replies[-1], replayed=replies[-1] < saved):
                return "finished"
            if len(replies) >= MOST_BAD_REPLIES and all(
                self._is_bad(session, session.messages[index]) for index in replies[-MOST_BAD_REPLIES:]
            ):
                return "bad_replies"
            self._ask(session, window)

    def _ask(self, session: Session, window: Window) -> None:
        check_attempt(session, self._settings)
        self._no_price |= priced(session.usage, self._settings).cost is None
        if self._settings.max_cost and self._no_price:
            raise Halted("max_cost is set, but the cost is unknown. Set model_input_price and model_output_price.")
        text = self._choose_form(session)
        self._limits.take_step()
        try:
            reply = self._client.complete(
                window.view(session.messages),
                tools=None if text else self._tools,
                temperature=self._settings.temperature,
                max_tokens=self._settings.reply_tokens,
            )
        except llm.CallFailed as error:
            self._limits.add(steps=error.usage.calls - 1)
            self._recover(session, window, error)
        else:
            message = reply.message.replace(content=reply.message.content + CUT_OFF) if reply.cut_off else reply.message
            session.record(message, waited=reply.waited)
            self._limits.add(seconds=session.messages[-1].seconds)

    def _recover(self, session: Session, window: Window, error: llm.CallFailed) -> None:
        if error.usage.calls:
            # It was billed, so it must be in the record whatever happens next.
            session.record(Message(role="assistant", content=f"[{error}]{CUT_OFF}", usage=error.usage))
        if isinstance(error, llm.ToolsUnsupported) and self._settings.tool_calls == "auto":
            self._no_tools = True
        elif isinstance(error, llm.Refused):
            raise LimitReached("refused")
        elif not isinstance(error, llm.ContextOverflow):
            raise error
        elif not window.shrink(session.messages):
            raise LimitReached("context_limit")

    def _choose_form(self, session: Session) -> bool:
        """True for the text form. A change of form is a new system message, which takes the place of the old."""
        if self._no_tools and not self._in_text_form(session):
            session.record(Message(role="system", content=self._systems[True]))
        return self._in_text_form(session)

    def _in_text_form(self, session: Session) -> bool:
        return any(message.role == "system" and message.content == self._systems[True] for message in session.messages)

    def _act(self, session: Session, index: int, *, replayed: bool) -> bool:
        """Do what is left of the reply at `index`. True if it ends the attempt."""
        reply = session.messages[index]
        answered = sum(message.role != "system" for message in session.messages[index + 1 :])
        actions = self._actions(session, reply)
        if not actions and reply.content.endswith(CUT_OFF):
            if not answered:
                session.record(Message(role="user", content=self._prompts("cut_off")))
            return False
        # A model that writes several blocks has imagined the output of the first.
        extra = not reply.tool_calls and len(actions) > 1
        actions = actions[:1] if extra else actions
        if replayed and (actions[answered:] or not actions):
            session.replay(reply)
        for action in actions[answered:]:
            self._perform(session, action, f"\n\n{self._prompts('extra_blocks')}" if extra else "")
        return not actions or any(action.ends for action in actions)

    def _actions(self, session: Session, reply: Message) -> list[Action]:
        if reply.tool_calls or self._settings.tool_calls == "native":
            return calls_in(reply)
        # Some servers ignore tools without a word. But once a model has called one, a block is only an example.
        has_called = not self._no_tools and any(message.tool_calls for message in session.messages)
        return [] if has_called else blocks_in(reply)

    def _is_bad(self, session: Session, reply: Message) -> bool:
        return all(action.command is None for action in self._actions(session, reply))

    def _perform(self, session: Session, action: Action, remark: str) -> None:
        answer = Message(role="tool" if action.call_id else "user", content="", tool_call_id=action.call_id)
        if action.command is None:
            session.record(answer.replace(content="" if action.ends else self._prompts("bad_call")))
            return
        room = self._settings.output_characters
        done = session.run(action.command, timeout=self._settings.command_timeout, max_output=16 * room)
        output = session.excerpt(done, room)
        content = self._prompts("timed_out" if done.timed_out else "output", status=done.exit_code, output=output)
        session.finish_step(action.command, answer.replace(content=content + remark))
        self._limits.add(seconds=session.messages[-1].seconds)
