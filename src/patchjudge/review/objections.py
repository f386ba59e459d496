"""A reviewer's answer: its objections, and how they are read from a reply."""

import json
import re
from itertools import islice

from pydantic import ConfigDict, Field, ValidationError

from patchjudge.records.base import Record
from patchjudge.records.text import one_line

MOST_OBJECTIONS = 5
_MOST_OBJECTS = 32
_OPENING = re.compile(r'\{\s*"objections"\s*:')


class _Written(Record):
    model_config = ConfigDict(extra="ignore")


class Edit(_Written):
    """Puts `new` in the one place where a patched file has `old`."""

    path: str
    old: str = Field(min_length=1)
    new: str


class Objection(_Written):
    """What a model says is wrong with a patch. None of it is believed until the script has been run."""

    claim: str = Field(min_length=1)
    path: str | None = None
    line: int | None = None
    script: str | None = Field(default=None, max_length=8000)
    """Bash that exits with 0 where the behaviour is right. Without it, the objection is an opinion."""
    quote: str | None = None
    """The words of the issue that the argument rests on."""
    argument: str | None = None
    """Why the issue does not mean the patch to behave so."""
    fix: tuple[Edit, ...] | None = Field(default=None, max_length=10)
    """Edits to the patched code that make the script pass, for when neither the base nor a reference does."""


class _Answer(_Written):
    objections: tuple[Objection, ...] = Field(max_length=MOST_OBJECTIONS)


def parse_objections(reply: str) -> tuple[Objection, ...]:
    """The objections in a reply, which may have text around its JSON. Raise ValueError unless it gives one answer."""
    text = reply.rpartition("</think>")[2]
    answers, end = set(), 0
    for opening in islice(_OPENING.finditer(text), _MOST_OBJECTS):
        if opening.start() < end:
            continue
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
            json.dumps(value, ensure_ascii=False).encode()  # JSON can spell half a surrogate pair; no record can.
            answers.add(_Answer.model_validate(value))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            raise ValueError(one_line("; ".join(problems))) from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not valid JSON ({error})") from None
    if len(answers) > 1:
        # One of them may be a quotation from the patch.
        raise ValueError("it holds several answers that disagree")
    if not answers:
        raise ValueError('it holds no JSON object that starts with the key "objections"')
    return answers.pop().objections
