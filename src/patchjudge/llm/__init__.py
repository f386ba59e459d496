"""Calls to any OpenAI-compatible endpoint: keys, prices, budgets and back-off."""

from patchjudge.llm.budget import Budget
from patchjudge.llm.client import Client
from patchjudge.llm.dialect import Request
from patchjudge.llm.errors import CallFailed, ContextOverflow, Refused, TimedOut, ToolsUnsupported, Unreadable
from patchjudge.llm.wire import Exchange, Reply, Tool
from patchjudge.util.redact import redact, redact_url

__all__ = [
    "Budget",
    "CallFailed",
    "Client",
    "ContextOverflow",
    "Exchange",
    "Refused",
    "Reply",
    "Request",
    "TimedOut",
    "Tool",
    "ToolsUnsupported",
    "Unreadable",
    "redact",
    "redact_url",
]
