"""Which limit some spending reaches."""

import pytest

from patchjudge.records.errors import Halted
from patchjudge.records.model import Message, Usage
from patchjudge.records.settings import Settings
from patchjudge.util.limits import Limit, Limits, Spent

REPLY = Message(role="assistant", content="", usage=Usage(calls=1, input_tokens=8, output_tokens=2, cost=1), seconds=5)


@pytest.mark.parametrize(("limit", "most"), [("steps", 2), ("tokens", 20), ("cost", 2), ("seconds", 10)])
def test_a_run_stops_exactly_at_its_limit_and_the_message_names_the_setting(limit, most):
    limits = Limits.of_run(Settings(**{f"run_max_{limit}": most}))
    once = Spent.on([REPLY, REPLY.replace(replayed=True)])
    assert limits.reached(once) is None
    assert limits.reached(once + once) is Limit(limit)
    with pytest.raises(Halted, match=f"Raise run_max_{limit} to go on"):
        limits.enforce(once + once)


def test_an_unknown_cost_reaches_no_limit():
    assert Limits(cost=1).reached(Spent(Usage(calls=1, cost=None))) is None
