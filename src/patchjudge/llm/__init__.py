"""Calls to a model at any vendor or compatible server: keys, prices, budgets and back-off."""

from patchjudge.llm.budget import Budget
from patchjudge.llm.client import Client
from patchjudge.llm.dialect import Request
from patchjudge.llm.wire import (
    CallFailed,
    ContextOverflow,
    Exchange,
    PromptCut,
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
    "PromptCut",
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
