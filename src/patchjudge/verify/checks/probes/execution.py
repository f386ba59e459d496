"""Running probes through the task's own test runner.

Each test file that hosts probes is copied under another name, with only the hosts left in it, and the body of each
replaced by a call of the harness. So probes get the test's fixtures, and nothing that runs knows the test's name.
"""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pydantic import ValidationError

from patchjudge.code.python import statements
from patchjudge.code.trees import Function, definitions, first_line, span
from patchjudge.diff.apply import File
from patchjudge.records.base import as_bytes, digest
from patchjudge.verify.checks.probes.model import FORK_COST, PROBE_COST, Host, Probe, Trace
from patchjudge.verify.checks.suite import PatchedSandbox

UNLIMITED = 10**12
_HARNESS = "_example_support"
_FOR_THE_HARNESS = {"steps", "style", "data"}


class Place(NamedTuple):
    """Lines of a source file. A probe reaches them if it enters a function that starts there."""

    path: str
    first: int
    last: int


@dataclass(frozen=True)
class Batch:
    """Probes with one host, run in order until their pool has spent `budget` calls."""

    probes: Sequence[Probe]
    limits: Sequence[int]
    """The calls that each probe may make."""
    budget: int = UNLIMITED
    pool: str = ""


def in_batches(probes: Iterable[Probe], limit: Callable[[Probe], int], budget: int = UNLIMITED) -> list[Batch]:
    """The variations of one seed share a process, and any other probe gets its own. All share `budget`."""
    groups = defaultdict(list)
    for probe in probes:
        shares = probe.seed and probe.style == "observed"
        groups[probe.host, probe.seed if shares else probe.id].append(probe)
    return [Batch(group, list(map(limit, group)), budget, pool="all") for group in groups.values()]


def execute(
    sandbox: PatchedSandbox,
    sources: Mapping[str, str],
    batches: Sequence[Batch],
    default_host: Host,
    *,
    places: Sequence[Place] = (),
    hash_seed: int = 0,
    exact: bool = False,
) -> bytes:
    """The harness's results, for `read_traces`. `default_host` gives a process to the probes that need no test."""
    hosts = [batch.probes[0].host for batch in batches]
    tests: defaultdict[str, set[str]] = defaultdict(set)
    for host in (host or default_host for host in hosts):
        tests[host.path].add(host.test)
    planned = defaultdict(list)
    for number, (batch, own) in enumerate(zip(batches, hosts, strict=True)):
        limited = zip(batch.probes, batch.limits, strict=True)
        probes = [
            {"id": each.id, "limit": limit, **each.model_dump(include=_FOR_THE_HARNESS)} for each, limit in limited
        ]
        planned[_name_of(own.path, own.test) if own else ""].append(
            {"case": own and own.case, "pool": batch.pool or str(number), "budget": batch.budget, "probes": probes}
        )
    shell = sandbox.shell
    plan = {"hosts": planned, "places": places, "root": shell.workdir, "exact": exact}
    plan |= {"probe_cost": PROBE_COST, "fork_cost": FORK_COST}
    folder = f"{shell.scratch}/examples"
    shell.write(f"{folder}/{_HARNESS}.py", Path(__file__).with_name("harness.py").read_bytes())
    shell.write(f"{folder}/plan.json", json.dumps(plan).encode())
    shell.write(f"{folder}/results.jsonl", b"")
    copies = {
        str(PurePosixPath(path).with_name(f"{_name_of(path)}.py")): _with_hosts(path, sources[path], names, folder)
        for path, names in sorted(tests.items())
    }
    sandbox.write({path: File(as_bytes(text)) for path, text in copies.items()})
    sandbox.run(list(copies), hash_seed)
    return shell.read(f"{folder}/results.jsonl") or b""


def read_traces(results: bytes) -> list[Trace]:
    """Raises TimeoutError if the guard on wall time ended a probe, since the run then depends on the machine."""
    traces = []
    for line in results.splitlines():
        with suppress(ValidationError):
            traces.append(Trace.model_validate_json(line))
    if any(trace.stalled for trace in traces):
        raise TimeoutError("a probe waited for two minutes")
    return traces


def by_id(traces: Iterable[Trace]) -> dict[str, Trace]:
    return {trace.id: trace for trace in traces}


def tests_of(source: str) -> dict[str, Function]:
    """The tests that can host a probe, as `Class.method`. Each call gives trees of its own."""
    found = definitions(statements(source))
    return {name: node for name, node in found if isinstance(node, ast.FunctionDef) and node.name.startswith("test")}


def _name_of(*original: str) -> str:
    return f"test_{digest(*original)[:8]}"


def _with_hosts(path: str, source: str, hosts: Collection[str], folder: str) -> str:
    """Line numbers stay as they were, since a probe may see them."""
    lines = re.split(r"\r\n|\r|\n", source)
    for name, test in definitions(statements(source)):
        if not (isinstance(test, Function) and test.name.startswith("test")):
            continue
        indent, new_name = lines[test.lineno - 1][: test.col_offset], _name_of(path, name)
        first, text = first_line(test), f"{indent}pass"
        if name in hosts:
            harness = f"(__import__('sys').path.append({folder!r}), __import__({_HARNESS!r}))[1]"
            call = f"{harness}.host({new_name!r}, globals(), locals())"
            first, text = test.lineno, f"{indent}def {new_name}({ast.unparse(test.args)}): {call}"
        lines[first - 1 : span(test)[1]] = [text] + [""] * (span(test)[1] - first)
    return "\n".join(lines)
