"""Runs inside the sandbox, under the task's own Python, which may be as old as 3.6. PatchJudge never imports it.

    python probe.py REQUEST ANSWERS

Each group of programs runs in a process of its own, and each program adds one line of JSON to ANSWERS.
"""

import contextlib
import gc
import itertools
import json
import linecache
import numbers
import os
import random
import re
import signal
import sys
import tempfile
import time
import traceback
import types
from typing import Any, Dict, List  # noqa: UP035

CPU_SECONDS, WALL_SECONDS = 1.0, 15
MOST_ITEMS, MOST_TEXT, MOST_DEPTH = 50, 2000, 4
ADDRESS = re.compile(r"0x[0-9a-fA-F]{6,}|\b\d{12,}\b")
Json = Dict[str, Any]  # noqa: UP006


def describe(value: Any, depth: int = 0) -> Any:
    """The same for equal values in another form, such as 1 and 1.0, or a list and a tuple."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer()):
        return {"number": hex(int(value))}
    if isinstance(value, numbers.Real):
        return {"number": f"{float(value):.9g}"}
    if isinstance(value, str):
        return ADDRESS.sub("0x", value[:MOST_TEXT])
    if isinstance(value, BaseException) or depth > MOST_DEPTH:
        return {"type": type(value).__name__}
    if isinstance(value, dict):
        pairs = [[describe(part, depth + 1) for part in pair] for pair in value.items()]
        return {"dict": sorted(pairs, key=json.dumps)[:MOST_ITEMS]}
    if isinstance(value, (set, frozenset)):
        return {"set": sorted((describe(item, depth + 1) for item in value), key=json.dumps)[:MOST_ITEMS]}
    if isinstance(value, (list, tuple, types.GeneratorType, map, filter, zip)):
        return [describe(item, depth + 1) for item in itertools.islice(value, MOST_ITEMS)]
    if ADDRESS.search(repr(value)) and not callable(value):
        return {"type": type(value).__name__}
    return {"repr": describe(repr(value))}


def shown(value: Any) -> str:
    return ADDRESS.sub("0x", repr(value)[:MOST_TEXT])


def failure(error: BaseException, root: str) -> Json:
    """An error is `meant` if the project's own `raise` statement gave it."""
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    path = frame.f_code.co_filename
    # Before Python 3.8, the line is the last one of the statement.
    before = "".join(linecache.getline(path, number) for number in range(max(1, line - 3), line + 1))
    raised = re.search(r"\braise\b" if sys.version_info < (3, 8) else r"\braise\b[^\n]*\n?\Z", before)
    kinds = [kind.__name__ for kind in type(error).__mro__]
    meant = bool(raised) and os.path.realpath(path).startswith(root)
    return {"raises": kinds, "meant": meant, "by": f"{frame.f_code.co_name}: {before.splitlines()[-1:]}"}


def observe(program: Json, watched: Json, root: str) -> Json:
    seen = {"reached": False}  # type: Json

    def trace(frame: types.FrameType, event: str, argument: Any) -> None:
        names = watched.get(frame.f_code.co_filename)
        if names is not None and (frame.f_code.co_name in names or not names):
            seen["reached"] = True
            sys.settrace(None)

    scope = {"__name__": "__main__"}  # type: Json
    try:
        exec(program["imports"], scope)
    except Exception:
        return {"reached": False, "unusable": True}
    imported = set(scope)
    try:
        sys.settrace(trace if watched else None)
        exec(program["setup"], scope)
        code = compile(program["expression"], "<input>", "eval")
        tracing = sys.gettrace()
        sys.settrace(None)
        before = {name: describe(scope[name]) for name in code.co_names if name in scope and name not in imported}
        sys.settrace(tracing)
        value = eval(code, scope)
        value = list(itertools.islice(value, MOST_ITEMS)) if isinstance(value, types.GeneratorType) else value
        sys.settrace(None)
        after = {name: describe(scope[name]) for name in before}
        seen.update(value=describe(value), shown=shown(value), arguments=after)
        seen["altered"] = {name: shown(scope[name]) for name in before if after[name] != before[name]}
    except (Exception, SystemExit) as error:
        sys.settrace(None)
        seen.update(failure(error, root))
    return seen


def answer(programs: List[Json], request: Json, answers: int) -> int:  # noqa: UP006
    """Run them in one child process, and return how many it started. One that hangs or kills it leaves no answer."""
    reading, writing = os.pipe()
    child = os.fork()
    if child:
        os.close(writing)
        os.waitpid(child, 0)
        os.set_blocking(reading, False)
        with open(reading, "rb", buffering=0) as started:  # noqa: PTH123
            return len(started.read(len(programs)) or b".")
    try:
        for program in programs:
            os.write(writing, b".")
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            signal.alarm(WALL_SECONDS)
            os.chdir(tempfile.mkdtemp())
            random.seed()
            report(answers, program, observe(program, request["watched"], request["root"]))
            if time.monotonic() > request["deadline"]:
                break
    finally:
        os._exit(0)


def report(answers: int, program: Json, seen: Any) -> None:
    os.write(answers, (json.dumps([program["number"], seen]) + "\n").encode())


def main(arguments: List[str]) -> None:  # noqa: UP006
    with open(arguments[0]) as file:  # noqa: PTH123
        request = json.load(file)
    root = sys.path[0] = os.path.realpath(".")
    watched = {f"{root}/{path}": names for path, names in request["watched"].items()}
    request.update(root=root, watched=watched, deadline=time.monotonic() + request["seconds"])
    # A collection in a child would copy all of the parent's memory.
    gc.disable()
    answers = os.open(arguments[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    for group in request["groups"]:
        # Here, so that the next groups find the modules loaded.
        for imports in sorted({program["imports"] for program in group}):
            with contextlib.suppress(Exception, SystemExit):
                exec(imports, {})
        while group:
            if time.monotonic() > request["deadline"]:
                return
            started = answer(group, request, answers)
            report(answers, group[started - 1], None)
            del group[:started]


if __name__ == "__main__":
    main(sys.argv[1:])
