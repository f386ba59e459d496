"""A small agent program for the gateway's tests. It runs in the sandbox, with the standard library alone.

It speaks Chat Completions, and runs the commands that the model gives until there are none.
"""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request


def post(path, body, method="POST"):
    """The status and the text of the gateway's answer."""
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + path, data, headers, method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def work(tries=1):
    with open(os.environ["PATCHJUDGE_ISSUE_FILE"]) as issue:  # noqa: PTH123
        messages = [{"role": "user", "content": issue.read()}]
    while True:
        for _ in range(tries):
            status, text = post("/v1/chat/completions", {"model": os.environ["PATCHJUDGE_MODEL"], "messages": messages})
            if status == 200:
                break
        else:
            sys.exit(text)
        messages.append(json.loads(text)["choices"][0]["message"])
        if not messages[-1].get("tool_calls"):
            return
        for call in messages[-1]["tool_calls"]:
            output = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
