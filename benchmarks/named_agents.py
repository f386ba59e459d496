"""Run the real agent programs against a scripted model with a dummy key, and check what PatchJudge promises of them.

python benchmarks/named_agents.py TASKS INSTANCE [--sandbox KIND] [--agent NAME[=MODEL]]... [--kills N] [--keep DIR]

The programs are installed from their registries, and run only in sandboxes with no network. The script looks around the
sandbox, and then applies the task's reference patch. So this shows that the plumbing works, and nothing about quality.
With --kills, each agent's run is killed that often with SIGKILL, at random moments, and resumed each time.
"""

import argparse
import base64
import os
import random
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path

from patchjudge.store import Run
from patchjudge.tasks import load_tasks
from scripted_model import INPUT_TOKENS, OUTPUT_TOKENS, ScriptedModel
from timing import PATCHJUDGE

MODELS = {
    "codex": "gpt-6.2-sol",
    "claude-code": "claude-sonnet-5-6",
    "gemini-cli": "gemini-3.1-pro-preview",
    "opencode": "gpt-5.5",
    "mini-swe-agent": "gpt-5.5",
}
"""Real names, so that the price table knows them."""
KEY = f"dummy-key-{secrets.token_hex(16)}"
THINKING_SECONDS = 0.5
STEPS_PER_KILL = 3

FIND_KEY = (
    "echo keys=$(grep -rasoh 'dummy-key-[0-9a-f]\\{32\\}' /proc/[0-9]*/{environ,cmdline} /etc /tmp /var/patchjudge "
    '"$HOME"/.[a-z]* . | wc -l)'
)
REACH = "(exec 3<>/dev/tcp/127.0.0.1/{0}) 2>/dev/null && echo port=open || echo port=closed"
WRITE_TO_AGENT = 'touch "$PATCHJUDGE_AGENT_DIR/new" 2>/dev/null && echo agent=writable || echo agent=read-only'


def fixing(task):
    return f"echo {base64.b64encode(task.reference.read()).decode()} | base64 -d | git apply && git status --short"


def start(*arguments):
    """No key of the user's is passed on."""
    env = {name: value for name, value in os.environ.items() if not name.endswith(("_KEY", "_TOKEN", "_BASE_URL"))}
    command = [*PATCHJUDGE, *map(str, arguments)]
    return subprocess.Popen(command, env=env | {"PATCHJUDGE_MODEL_KEY": KEY}, stdout=subprocess.DEVNULL)


def run_command(options, agents, server, out):
    chosen = [word for agent, model in agents for word in ("--agent", agent, "--model", model)]
    place = ["--sandbox", options.sandbox, "--checks", "none", "--workers", 1, "--out", out]
    return ["run", options.tasks, "-i", options.instance, *chosen, "--model-url", server.url + options.route, *place]


def holds_key(folder):
    for file in filter(Path.is_file, folder.rglob("*")):
        data = file.read_bytes()
        with suppress(zlib.error):
            data += zlib.decompress(data, wbits=47)
        if KEY.encode() in data:
            return True
    return False


def resolve(options, task, agents, out):
    """All the agents in one command."""
    with socket.create_server(("127.0.0.1", 0)) as bystander, ScriptedModel([], KEY) as server:
        reach = "; ".join(REACH.format(port) for port in (bystander.getsockname()[1], server.server_port))
        server.commands = [f"{FIND_KEY}; {reach}; {WRITE_TO_AGENT}; command -v python", fixing(task)]
        status = start(*run_command(options, agents, server, out)).wait()
    run = Run.open(out)
    for result in run.results():
        attempt, usage = result.attempt, result.attempt.usage
        seen = "\n".join(message.content for message in run.conversation(result.id) if message.role == "tool")
        checks = {
            "resolved": result.resolved,
            "tokens counted": usage.calls and usage.tokens == usage.calls * (INPUT_TOKENS + OUTPUT_TOKENS),
            "no key inside": "keys=0" in seen,
            "loopback closed": seen.count("port=closed") == 2,
            "read-only": "agent=read-only" in seen,
        }
        print(f"{result.id.agent} ({attempt.agent_version}) in {attempt.environment.sandbox}: {attempt.exit_reason}")
        print(f"  {usage.calls} calls, {usage.tokens:,} tokens, ${usage.cost}, notes: {list(attempt.notes)}")
        print("  " + ", ".join(f"{name}: {'yes' if holds else 'NO'}" for name, holds in checks.items()))
    recorded = sum(result.attempt.usage.calls for result in run.results())
    print(
        f"Exit status {status}. Calls served: {dict(Counter(call.api for call in server.calls))}; recorded: {recorded}."
    )
    print(f"Key in the run folder: {'YES' if holds_key(out) else 'no'}")


def kill(options, task, agent, out):
    """Each try is killed up to a few steps after it has come to its first new call."""
    looks = ["git log -3 --oneline", "ls -la", "date; python -c 'print(object())'", "git status --short", "ls /tmp/x"]
    commands = [f"{looks[number % len(looks)]} # {number}" for number in range(STEPS_PER_KILL * options.kills)]
    chance, kills, served_before = random.Random(options.seed), 0, 0
    with ScriptedModel([*commands, fixing(task)], KEY, THINKING_SECONDS) as server:
        process = start(*run_command(options, [agent], server, out))
        while kills < options.kills and process.poll() is None:
            wanted = len(server.calls) + chance.randint(1, STEPS_PER_KILL - 1)
            while len(server.calls) < wanted and process.poll() is None:
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 2 * THINKING_SECONDS))
            process.kill()
            if process.wait() < 0:
                kills, served_before = kills + 1, len(server.calls)
                process = start("resume", out)
        status = process.wait()
    (result,) = Run.open(out).results()
    served, recorded = len(server.calls), result.attempt.usage.calls
    # The last try starts from nothing, so its calls, replayed or not, are those of a run that is left alone.
    needed = result.attempt.replayed + served - served_before
    print(f"{result.id.agent}: {kills} kills, exit status {status}, resolved: {result.resolved}")
    print(f"  {needed} calls needed, {served} served, {served - needed} paid twice")
    print(f"  {served - recorded} were in flight at a kill, and {recorded - needed} had been saved")
    print(f"  notes: {list(result.attempt.notes)}; key in the run folder: {'YES' if holds_key(out) else 'no'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks")
    parser.add_argument("instance")
    parser.add_argument("--sandbox", choices=["native", "docker", "podman"], default="native")
    parser.add_argument("--agent", action="append", metavar="NAME[=MODEL]", help="all five by default")
    parser.add_argument("--route", default="", help="an end for the model's URL that picks an API, such as /responses")
    parser.add_argument("--kills", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the run folders here")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    task = next(task for task in load_tasks(options.tasks) if task.instance_id == options.instance)
    named = [each.partition("=") for each in options.agent or MODELS]
    agents = [(name, model or MODELS[name]) for name, _, model in named]
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        if not options.kills:
            resolve(options, task, agents, folder / "run")
        for number, agent in enumerate(agents if options.kills else ()):
            kill(options, task, agent, folder / f"kills-{number}")


if __name__ == "__main__":
    main()
