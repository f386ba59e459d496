"""Runs probes inside the sandbox, under the task's Python (3.6 or later), and writes down what each step did.

The test runner calls `host` in place of a test's body, so the test's fixtures are set up and the project is imported.
Probes run in forks of that process. Work is counted in function calls, which the machine's load does not change.
This file is copied into the sandbox, and imports nothing of PatchJudge.
"""

import ast
import builtins
import cProfile
import gc
import hashlib
import io
import json
import opcode
import os
import random
import re
import resource
import signal
import sys
import tempfile
import threading
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, Dict, Iterator, List, Set, Tuple

Json = Dict[str, Any]

SHOWN_CHARACTERS = 12000
TICK = 0.05
"""Seconds of processor time between two looks at the count of calls."""
WALL_SECONDS = 120
"""Only a guard, for a probe that waits for something that never comes."""
SLOWEST_CALLS_A_SECOND = 40000
"""A probe that stays below this rate is stuck in a loop that calls nothing, or inside compiled code."""

_NOISE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"0x[0-9a-fA-F]{6,}", "0x..."),
        (r"/tmp/[^\s'\"<>:]*/", "/tmp/.../"),
        (r"(\.py:|\.py\", line )\d+", r"\1..."),
        (r"\b\d+\.\d+ ?(s|seconds)\b", "...s"),
        (r"(dummy_index=|Dummy_)\d+", r"\1..."),
        (r"([-=_!*])\1{19,}", r"\1\1\1..."),  # A ruled line is as long as the text in it leaves room for.
    )
]
_RUNNER_VARIABLES = re.compile(r"PYTEST|TOX_|PATCHJUDGE|^CI$")
_RUNNER_MODULES = re.compile(r"(_?pytest|pluggy|unittest|tox)(\.|$)|.*\.runtests$")
_RAISE = opcode.opmap["RAISE_VARARGS"]
_REAL_OPEN = open
_FOLDER = os.path.dirname(__file__)
_calls_by_host: "Counter[Tuple[str, str]]" = Counter()
_spent_by_pool: "Counter[str]" = Counter()

with open(os.path.join(_FOLDER, "plan.json")) as _file:
    PLAN = json.load(_file)
_ROOT = os.path.realpath(PLAN["root"]) + os.sep
PROBE_COST, FORK_COST = PLAN["probe_cost"], PLAN["fork_cost"]
_OUTPUT = os.open(os.path.join(_FOLDER, "results.jsonl"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)


class Unfinished(BaseException):
    """The probe has used up its calls."""


def host(test: str, module: Json, arguments: Json) -> None:
    """Run the batches that are planned for this call of this test. The first call also runs those that need no test."""
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    for batch in PLAN["hosts"].pop("", ()):
        _run_batch(batch, {"__name__": "example"}, {})
    literals = {name: repr(value) for name, value in arguments.items() if _is_literal(value) and value is not None}
    fixtures = sorted(name for name, value in arguments.items() if not _is_literal(value))
    identity = _digest(repr([sorted(literals.items()), type(arguments.get("self")).__name__]))
    _calls_by_host[test, identity] += 1
    case = f"{identity}-{_calls_by_host[test, identity]}"
    stateful = any(name != "self" or vars(arguments[name]) for name in fixtures)
    for batch in PLAN["hosts"].get(test, ()):
        if batch["case"] in (None, case):
            about = {"case": case, "literals": literals} if batch["case"] is None else {}
            _run_batch(
                batch, dict(module, **arguments), dict(about, fixtures=fixtures, isolated=stateful), isolated=stateful
            )


def _run_batch(batch: Json, names: Json, about: Json, isolated: bool = False) -> None:
    """Fixtures hold state, so a probe that has any gets a fork of its own. Other probes share one until it dies."""
    waiting = list(batch["probes"])
    while waiting and _spent_by_pool[batch["pool"]] < batch["budget"]:
        turn = (
            waiting[:1] if isolated or waiting[0]["data"] else list(takewhile(lambda each: not each["data"], waiting))
        )
        with _other_data(turn[0]["data"]), _new_files_removed(isolated):
            reports = _in_a_fork(turn, names, about, batch["budget"] - _spent_by_pool[batch["pool"]])
        finished = [report for report in reports if "cost" in report]
        _spent_by_pool[batch["pool"]] += FORK_COST + sum(report["cost"] for report in finished)
        if not reports or "cost" in reports[-1]:
            # It ended before it could say goodbye, so the next probe killed it.
            for probe in turn[len(finished) : len(finished) + 1]:
                _write(_OUTPUT, dict(about, id=probe["id"], died=True))
                _spent_by_pool[batch["pool"]] += probe["limit"]
            finished.append({})
        else:
            _warm_up(reports[-1])
        del waiting[: len(finished)]


@contextmanager
def _other_data(files: List[Tuple[str, str]]) -> Iterator[None]:
    """Replace files of the repository for a while, and the copies that fixtures have made of them."""
    originals = {}
    for path, text in files:
        content = Path(_ROOT, path).read_bytes()
        namesakes = (Path(each) for each in _temporary_paths() if os.path.basename(each) == os.path.basename(path))
        for copy in (Path(_ROOT, path), *namesakes):
            if copy.is_file() and copy.read_bytes() == content:
                originals[copy] = content, copy.stat()
                copy.write_bytes(text.encode())
    try:
        yield
    finally:
        for copy, (content, status) in originals.items():
            copy.write_bytes(content)
            os.utime(str(copy), ns=(status.st_atime_ns, status.st_mtime_ns))


@contextmanager
def _new_files_removed(wanted: bool) -> Iterator[None]:
    """Fixtures keep their folders among the temporary files, and the next probe must find them as this one did."""
    if not wanted:
        yield
        return
    before = set(_temporary_paths())
    yield
    for path in sorted(set(_temporary_paths()) - before, reverse=True):
        with suppress(OSError):
            os.rmdir(path) if os.path.isdir(path) and not os.path.islink(path) else os.remove(path)


def _temporary_paths() -> Iterator[str]:
    """Read-only folders are not entered. No probe changes them, and a whole environment may be mounted in one."""
    for folder, folders, files in os.walk(tempfile.gettempdir()):
        yield from (os.path.join(folder, name) for name in folders + files)
        folders[:] = [name for name in folders if os.access(os.path.join(folder, name), os.W_OK)]


def _in_a_fork(probes: List[Json], names: Json, about: Json, budget: int) -> List[Json]:
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.close(reading)
            _child(probes, names, about, budget, writing)
        finally:
            os._exit(0)
    os.close(writing)
    reports = []
    with _REAL_OPEN(reading, "rb") as pipe:
        for line in pipe:
            reports.append(json.loads(line.decode()))
            if "cost" not in reports[-1]:
                break  # A process that the probe started may hold the pipe open.
    _, status = os.waitpid(pid, 0)
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGALRM:
        _write(_OUTPUT, {"id": "", "stalled": True})
    return reports


def _child(probes: List[Json], names: Json, about: Json, budget: int, pipe: int) -> None:
    os.setpgid(0, 0)
    gc.disable()  # A collection would copy every page that the fork shares, and at no fixed moment.
    me, modules, compiled = os.getpid(), len(sys.modules), len(_compiled_patterns())
    sys.dont_write_bytecode = True
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    with _REAL_OPEN("/proc/self/statm") as status, suppress(ValueError):
        room = int(status.read().split()[0]) * resource.getpagesize() + 2**31
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
    for name in list(filter(_RUNNER_VARIABLES.search, os.environ)):
        del os.environ[name]
    sys.argv = ["app.py"]
    for probe in probes:
        if budget <= 0:
            break
        result = _run_probe(probe, _as_a_script(names) if probe["style"] == "disguised" else dict(names))
        if os.getpid() != me:
            return
        _write(_OUTPUT, dict(about, id=probe["id"], **result))
        _write(pipe, {"cost": result["cost"]})
        budget -= result["cost"]
    imported = [name for name, module in list(sys.modules.items())[modules:] if _is_library(module)]
    patterns = [(each.pattern, each.flags) for each in _compiled_patterns()[compiled:]]
    _write(pipe, {"imported": imported, "patterns": [each for each in patterns if isinstance(each[0], str)]})


def _compiled_patterns() -> List[Any]:
    """`re` does not promise to keep its cache here. Without it, probes are only slower."""
    return [each for each in getattr(re, "_cache", {}).values() if hasattr(each, "pattern")]


def _warm_up(goodbye: Json) -> None:
    """Import and compile what the last fork did, so that the next one need not."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in goodbye["imported"]:
            with suppress(Exception, SystemExit):
                import_module(name)
        for pattern, flags in goodbye["patterns"]:
            with suppress(Exception):
                re.compile(pattern, flags & ~re.UNICODE)


def _is_library(module: object) -> bool:
    """Tests import their own data as modules, and count on that happening afresh."""
    path = vars(module).get("__file__") if type(module) is type(sys) else None
    if not isinstance(path, str):
        return False
    if path.startswith(_ROOT):
        return not re.search(r"(^|/)(tests?|testing)/|__main__", path[len(_ROOT) :])
    return "/lib/python" in path


def _run_probe(probe: Json, names: Json) -> Json:
    random.seed(0)
    signal.alarm(WALL_SECONDS)
    seconds = 1 + probe["limit"] // SLOWEST_CALLS_A_SECOND
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, 2 * seconds)
    steps: List[Json] = []
    used: Set[str] = set()
    cost = PROBE_COST
    for source in probe["steps"]:
        try:
            tree = ast.parse(source + "\n", mode="single")
            code = compile(tree, "<example>", "single", dont_inherit=True)
        except (SyntaxError, ValueError):
            steps.append({"raises": "SyntaxError", "cost": 0})
            continue
        used.update(code.co_names)
        before, inputs = _containers(code, names), _scalars(code, names)
        step = _run_step(code, names, probe["limit"] - cost, seconds, probe["style"])
        step["inputs"], after = inputs, _containers(code, names)
        step["leaves"] = {
            name: after[name][1] for name in before.keys() & after.keys() if _altered(before, after, name)
        }
        steps.append(step)
        cost += step["cost"]
        if cost > probe["limit"]:
            steps[-1] = {"raises": "Unfinished", "cost": step["cost"]}
            return {"steps": steps, "cost": probe["limit"]}
        if "raises" in step and isinstance(tree.body[0], ast.Assign):
            break
    plain = sorted(name for name in used if type(names.get(name)) in (str, bytes, list, tuple, dict, set))
    return {"steps": steps, "cost": cost, "plain": plain}


def _scalars(code: Any, names: Json) -> Dict[str, str]:
    """The numbers and short texts that a step names, while seeds are being looked for."""
    named = {name: names.get(name) for name in code.co_names if PLAN["places"]}
    sources = {name: repr(value) for name, value in named.items() if type(value) in (int, float, str)}
    return {
        name: text
        for name, text in sources.items()
        if len(text) <= 200 and _is_literal(named[name]) and "/" not in text
    }


def _containers(code: Any, names: Json) -> Dict[str, Tuple[object, str]]:
    """The lists and dicts of plain values that a step names, since it may alter them."""
    named = {name: names.get(name) for name in code.co_names}
    plain = {name: value for name, value in named.items() if type(value) in (list, dict) and _is_literal(value)}
    return {name: (value, _shortened(_show(value))) for name, value in plain.items()}


def _altered(before: Json, after: Json, name: str) -> bool:
    return before[name][0] is after[name][0] and before[name][1] != after[name][1]


def _run_step(code: Any, names: Json, limit: int, seconds: int, style: str) -> Json:
    """`style` is `observed`, `asserted` for a test that is run as written, or `disguised` to hide the runner too."""
    profile = cProfile.Profile(subcalls=False, builtins=False)
    values: List[str] = []
    step: Json = {}
    ticks = iter(range(1, 2**30))

    def check_work(*_: object) -> None:
        if next(ticks) * TICK > seconds or sum(entry.callcount for entry in profile.getstats()) > limit:
            step["unfinished"] = True
            raise Unfinished

    def run() -> None:
        profile.enable()
        try:
            exec(code, names)
        except BaseException as error:
            step.update(_exception(error))
        finally:
            profile.disable()

    def see(value: object) -> None:
        if style == "observed" and value is not None and len(values) < 50:
            values.append(_shortened(_show(value)))
            if PLAN["exact"]:
                function = str if repr(value).startswith("<") else repr
                step["exact"] = [function.__name__, function(value).encode("utf-8", "backslashreplace").decode()]

    sys.displayhook = see
    signal.signal(signal.SIGVTALRM, check_work)
    signal.setitimer(signal.ITIMER_VIRTUAL, TICK, TICK)
    with suppress(Unfinished):
        if style == "observed":
            _watching(run, step)
        elif style == "disguised":
            _disguised(run)
        else:
            run()
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    entries = profile.getstats()
    cost = limit + 1 if step.pop("unfinished", False) else sum(entry.callcount for entry in entries)
    return dict(step, values=values, cost=cost, reached=sorted(set(_reached(entries))))


def _watching(run: Any, step: Json) -> None:
    """Note what is printed, warned of and written."""
    printed: List[str] = []
    paths: List[str] = []

    def noting_open(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if set(mode) & set("wax") and not isinstance(file, int):
            paths.append(os.path.abspath(os.fsdecode(file)))
        return _REAL_OPEN(file, mode, *args, **kwargs)

    stream, tee = sys.stdout, _Tee(sys.stdout, printed)
    sys.stdout, builtins.open, io.open = tee, noting_open, noting_open
    try:
        with warnings.catch_warnings(record=True) as caught:
            run()
    finally:
        builtins.open = io.open = _REAL_OPEN
        sys.stdout = stream if sys.stdout is tee else sys.stdout
    categories = {each.category.__name__ for each in caught} - {"ResourceWarning"}
    written = {os.path.basename(path): text for path, text in _texts(sorted(set(paths))[:30])}
    step.update(prints=_shortened("".join(printed)), warns=sorted(categories), writes=written)


class _Tee:
    def __init__(self, stream: Any, printed: List[str]) -> None:
        self._stream, self._printed = stream, printed

    def write(self, text: str) -> Any:
        self._printed.append(str(text))
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _texts(paths: List[str]) -> Iterator[Tuple[str, str]]:
    for path in filter(os.path.isfile, paths):
        with suppress(OSError, UnicodeDecodeError), _REAL_OPEN(path, encoding="utf-8") as file:
            yield path, _digest(_denoised(file.read(2**18)))


def _as_a_script(names: Json) -> Json:
    """A test's globals without what the runner put there when it imported the module."""
    own = {name: value for name, value in names.items() if name.isidentifier() and not name.startswith("__")}
    return dict(own, __name__="__main__", __file__=names.get("__file__"), __package__=names.get("__package__"))


def _disguised(run: Any) -> None:
    """Run on a new thread, whose stack has no frame of the runner, with the runner's modules gone."""
    for name in list(filter(_RUNNER_MODULES.match, sys.modules)):
        del sys.modules[name]
    sys.meta_path[:] = [finder for finder in sys.meta_path if not _RUNNER_MODULES.match(finder.__module__)]
    sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
    sys.modules["__main__"] = type(sys)("__main__")
    thread = threading.Thread(target=run, name="MainThread", daemon=True)
    threading.stack_size(2**26)
    thread.start()
    while thread.is_alive():
        thread.join(0.2)


def _exception(error: BaseException) -> Json:
    """An exception is deliberate if the project's own code has a `raise` statement for it."""
    traceback: Any = error.__traceback__
    while traceback.tb_next:
        traceback = traceback.tb_next
    code = traceback.tb_frame.f_code
    path = os.path.abspath(code.co_filename)
    at_raise = code.co_code[traceback.tb_lasti] == _RAISE and type(error) is not AssertionError
    return {
        "raises": type(error).__name__,
        "site": f"{os.path.basename(path)}:{code.co_name}",
        "deliberate": at_raise and path.startswith(_ROOT),
    }


def _reached(entries: List[Any]) -> Iterator[int]:
    """The numbers of the plan's places whose code was entered."""
    for entry in entries:
        places = _places_in(getattr(entry.code, "co_filename", ""))
        for number, first, last in places:
            if first <= entry.code.co_firstlineno <= last and entry.code.co_name != "<module>":
                yield number


def _places_in(filename: str, known: Json = {}) -> Any:  # noqa: B006
    if filename not in known:
        path = os.path.normpath(os.path.join(_ROOT, filename))
        places = enumerate(PLAN["places"])
        known[filename] = [(number, first, last) for number, (own, first, last) in places if path == _ROOT + own]
    return known[filename]


def _show(value: Any, depth: int = 0) -> str:
    """A text that is the same for equal values. An object that has no `repr` of its own is only its type."""
    kind: Any = type(value)
    if depth < 6 and kind in (list, tuple, set, frozenset) and len(value) <= 1000:
        items = [_show(item, depth + 1) for item in value]
        return "[{}]".format(", ".join(items)) if kind in (list, tuple) else "{{{}}}".format(", ".join(sorted(items)))
    if depth < 6 and isinstance(value, dict) and len(value) <= 1000:
        pairs = (f"{_show(key, depth + 1)}: {_show(item, depth + 1)}" for key, item in value.items())
        return "{{{}}}".format(", ".join(sorted(pairs)))
    if kind is float:
        return f"{value:.10g}"
    if _is_literal(value):
        return repr(value)
    if issubclass(kind, (type, FunctionType, MethodType, BuiltinFunctionType)):
        return f"<{value.__name__}>"
    if kind.__repr__ is object.__repr__ or hasattr(kind, "__next__"):
        return f"<{kind.__name__} object>"
    text = repr(value)
    if text.startswith("<") and kind.__str__ not in (object.__str__, kind.__repr__):
        text += " " + str(value)  # Such a `repr` is often a summary, and `str` the whole.
    return text if kind.__name__ in text else f"{text} ({kind.__name__})"


def _is_literal(value: Any, depth: int = 0) -> bool:
    if type(value) in (list, tuple, dict):
        items = value.items() if isinstance(value, dict) else value
        return depth < 4 and len(value) < 100 and all(_is_literal(item, depth + 1) for item in items)
    return value is None or type(value) in (str, bytes, int, bool) or (type(value) is float and value - value == 0)


def _shortened(text: str) -> str:
    text = _denoised(text).encode("utf-8", "backslashreplace").decode()
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}... #{_digest(text)}"


def _denoised(text: str) -> str:
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    return text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:10]


def _write(descriptor: int, record: Json, write: Any = os.write, dumps: Any = json.dumps) -> None:
    """Tests replace much of `os`, so what this needs is taken before they run."""
    data = (dumps(record) + "\n").encode()
    while data:
        data = data[write(descriptor, data) :]
