"""Calls to any OpenAI-compatible endpoint: keys, prices, budgets and back-off."""

from patchjudge.llm.budget import Budget
from patchjudge.llm.client import Client
from patchjudge.llm.dialect import Request
from patchjudge.llm.wire import (
    CallFailed,
    ContextOverflow,
    Exchange,
    Refused,
    Reply,
    TimedOut,
    Tool,
    ToolsUnsupported,
    Unreadable,
)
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
