"""The gateway between an agent program and its model: the one thing outside its sandbox that the program can reach.

A request goes through `server`, which asks `policy` whether it is allowed. `ledger` records it, looks in `replay` for a
saved reply and applies the limits. `upstream` adds the key. `apis` reads the four vendors' forms.
"""

from patchjudge.agents.gateway.server import Access, Gateway

__all__ = ["Access", "Gateway"]
