"""The time that the gateway adds to a call, with 32 streams in flight.

    python benchmarks/gateway.py [--sandbox native|docker|podman] [--image NAME] [--attempts 32] [--calls 20]

A scripted server streams 50 events in a second. Each program keeps a conversation that starts at 100 kB and grows by
2 kB a step. They run under `patchjudge run`, so every step is priced, recorded and synced, and then straight against
the server. A call's delay is its whole time as the program sees it, less the time that the server took.
"""

import argparse
import asyncio
import json
import os
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from aiohttp import web

from timing import PATCHJUDGE

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.repos import calc_task

STREAMS, EVENTS, WARM_UP = 32, 50, 3
MODEL = "gpt-4o"

# Each request carries the delay of the call before it.
PROGRAM = """
import http.client, json, os, random, sys, threading, time, uuid

def output(lines):
    return "".join('src/module_%d.py:%d: value = compute("%s")\\n' % (n, n, uuid.uuid4().hex[:6]) for n in range(lines))

def converse(calls):
    connection = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].split("/")[2])
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    messages, delay = [{"role": "user", "content": output(220)} for _ in range(10)], None
    for step in range(calls + 1):
        body = {"model": os.environ["PATCHJUDGE_MODEL"], "messages": messages, "stream": True}
        data = json.dumps(dict(body, metadata={"step": step, "delay": delay})).encode()
        began = time.perf_counter()
        connection.request("POST", "/v1/chat/completions", data, headers)
        events = connection.getresponse().read()
        delay = time.perf_counter() - began - json.loads(events.split(b"data: ")[EVENTS + 1])["took"]
        messages += [{"role": "assistant", "content": "word " * EVENTS}, {"role": "user", "content": output(44)}]
        time.sleep(random.uniform(0.01, 0.1))

streams, calls, EVENTS = map(int, sys.argv[1:])
for _ in range(streams):
    threading.Thread(target=converse, args=[calls]).start()
"""


class Server:
    """Holds the first and last calls until all have come, so that no attempt starts or ends while it measures."""

    def __init__(self, calls):
        self.delays = []
        self.watched, self.processor_seconds = None, []
        """A process, and the processor time that it had used as each measured call came."""
        self._calls = calls
        self._all_here = asyncio.Barrier(STREAMS)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        application = web.Application(client_max_size=2**24)
        application.router.add_post("/v1/chat/completions", self._answer)
        options = {"sock": self._listener, "print": None, "handle_signals": False}
        threading.Thread(target=web.run_app, args=[application], kwargs=options, daemon=True).start()

    async def _answer(self, request):
        data, began = await request.read(), time.perf_counter()
        about = json.loads(data)["metadata"]
        if about["step"] == 0:
            await asyncio.sleep(await self._all_here.wait() / STREAMS)
        elif about["step"] > WARM_UP:
            self.delays.append(about["delay"])
            self.processor_seconds += [processor_seconds(self.watched)] if self.watched else []
        if about["step"] == self._calls:
            await self._all_here.wait()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(EVENTS):
            await asyncio.sleep(1 / EVENTS)
            await response.write(event(choices=[{"index": 0, "delta": {"content": "word "}, "finish_reason": None}]))
        ending = event(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}], took=time.perf_counter() - began)
        counts = event(choices=[], usage={"prompt_tokens": len(data) // 4, "completion_tokens": EVENTS})
        await response.write_eof(ending + counts + b"data: [DONE]\n\n")
        return response


def processor_seconds(process):
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def event(**fields):
    return f"data: {json.dumps({'id': 'chatcmpl-1', 'object': 'chat.completion.chunk', **fields})}\n\n".encode()


def straight(server, arguments, attempts):
    variables = {"ANTHROPIC_BASE_URL": server.url, "OPENAI_API_KEY": "none", "PATCHJUDGE_MODEL": MODEL}
    for process in [subprocess.Popen([sys.executable, *arguments], env=variables) for _ in range(attempts)]:
        process.wait()


def through_the_gateway(server, arguments, options):
    with tempfile.TemporaryDirectory() as folder:
        task = calc_task(Path(folder, "repo"))
        row = task.model_dump_json(include={"instance_id", "problem_statement", "repo", "base_commit", "test_command"})
        Path(folder, "tasks.jsonl").write_text(row)
        command = [*PATCHJUDGE, "run", "tasks.jsonl", "--agent-command", shlex.join(["python3", *arguments])]
        command += ["--model", MODEL, "--model-url", server.url, "--no-tests", "--sandbox", options.sandbox]
        for name, value in (("attempts", options.attempts), ("workers", options.attempts), ("max_steps", 10**6)):
            command += ["--set", f"{name}={value}"]
        command += ["--set", f"image={options.image}"] if options.image else []
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
            server.watched = process.pid
        server.watched = None
        if process.returncode:
            sys.exit(process.returncode)


def milliseconds(server):
    """The median, the mean and the 95th percentile of the delays since this was last asked."""
    delays, server.delays = [1000 * delay for delay in server.delays], []
    return len(delays), (statistics.median(delays), statistics.mean(delays), statistics.quantiles(delays, n=20)[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sandbox", default="native")
    parser.add_argument("--image", help="For a container. It needs python3.")
    parser.add_argument(
        "--attempts", type=int, default=STREAMS, choices=[1, 2, 4, 8, 16, 32], help="They share the streams."
    )
    parser.add_argument("--calls", type=int, default=20, help="In each stream.")
    options = parser.parse_args()
    server = Server(options.calls)
    arguments = ["-S", "-c", PROGRAM, *map(str, (STREAMS // options.attempts, options.calls, EVENTS))]
    through_the_gateway(server, arguments, options)
    count, through = milliseconds(server)
    straight(server, arguments, options.attempts)
    _, direct = milliseconds(server)
    print(f"{f'{count} calls, ms':<22}{'median':>8}{'mean':>8}{'95%':>8}")
    added = [one - other for one, other in zip(through, direct, strict=True)]
    for name, figures in (("straight", direct), ("through the gateway", through), ("added", added)):
        print(f"{name:<22}" + "".join(f"{figure:8.2f}" for figure in figures))
    used = server.processor_seconds[-1] - server.processor_seconds[0]
    print(f"PatchJudge's processor time, with the sandboxes' monitors: {1000 * used / count:.1f} ms a call")


if __name__ == "__main__":
    main()
