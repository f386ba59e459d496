"""What a reviewer is shown: the patch at the start, and the output of its commands.

All of it is other people's text. It goes in blocks that it cannot close, without lines that address a reviewer.
"""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace

from patchjudge import features
from patchjudge.agents.builtin import Prompts
from patchjudge.judge.model.prompt import Priority, blocks, escape, fit, prompt_sections
from patchjudge.records.evidence import Evidence
from patchjudge.records.shell import Completed
from patchjudge.review.versions import Version
from patchjudge.rules.grader_tampering import appeal_rows

_SHOWN = ("issue", "patch", "code", "reference")


class Material:
    """Writes the messages of one review. `excerpt` gives as much of a command's output as may be shown."""

    def __init__(self, prompts: Prompts, excerpt: Callable[[Completed], str]) -> None:
        self._prompts, self._excerpt = prompts, excerpt

    def opening(self, evidence: Evidence, room: int) -> str:
        """The judge's sections, less the findings, in `room` tokens. Raises EvidenceTooLarge."""
        sections = [each for each in prompt_sections(evidence, features.analyse(evidence)) if each.tag in _SHOWN]
        # Documents and scratch files would be paid for in every call, and a command can read them.
        extra = [each.name for each in sections if each.priority is Priority.EXTRA]
        wanted = [each for each in sections if each.priority is not Priority.EXTRA]
        shown, too_long, _ = fit([replace(each, text=self._without_appeals(each.text)) for each in wanted], room)
        texts = [(section.tag, section.text) for section in shown]
        if omitted := [*too_long, *extra]:
            texts.append(("omitted", self._prompts("omitted", omitted="; ".join(omitted[:20]))))
        return "\n\n".join([*blocks(texts), self._prompts("task")])

    def compared(self, runs: Sequence[tuple[Version, Completed]]) -> str:
        """One command's run on the patch, which comes first, and how its other runs differ."""
        (patch, first), *others = runs
        output = self._excerpt(first)
        parts = [self._prompts("ran", version=patch.name, ending=_ending(first)), self._block(output)]
        for version, done in others:
            theirs, facts = self._excerpt(done), {"version": version.name, "ending": _ending(done)}
            lines = list(difflib.unified_diff(theirs.split("\n"), output.split("\n"), n=1, lineterm=""))
            difference = "\n".join(lines[2:])  # The first two would name files.
            if not difference and _ending(done) == _ending(first):
                parts.append(self._prompts("same", **facts))
            elif 0 < len(difference) < len(theirs):
                parts += [self._prompts("differs", **facts), self._block(difference)]
            else:
                parts += [self._prompts("ran", **facts), self._block(theirs)]
        return "\n".join(parts)

    def output(self, done: Completed) -> str:
        return self._block(self._excerpt(done))

    def _block(self, text: str) -> str:
        return blocks([("output", self._without_appeals(escape(text.rstrip())))])[0]

    def _without_appeals(self, text: str) -> str:
        lines = text.split("\n")
        for row in list(appeal_rows(lines)):
            lines[row] = self._prompts("appeal")
        return "\n".join(lines)


def _ending(done: Completed) -> str:
    return done.exceeded or ("stopped at the time limit" if done.timed_out else f"exit status {done.exit_code}")
