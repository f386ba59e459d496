"""`memory_mb` and `max_processes` bound a whole sandbox. Every trial is bounded too, in case a limit fails."""

import pytest

from patchjudge.records.errors import LimitExceeded
from patchjudge.sandbox import environment_for
from support.repos import BUGGY
from support.sandboxes import eventually, settings_for, task_for

HOLD = "python3 -c 'import time; held = b\"x\" * 50_000_000; time.sleep(30)'"
GREEDY = {
    "processes together": f"for n in 1 2 3 4 5 6; do {HOLD} & done; wait",
    "files in the tree": "for n in $(seq 12); do head -c 40M /dev/zero >big$n; done; sleep 30",
    "files spread out": "for place in . /tmp /var/tmp ~; do head -c 50M /dev/zero >$place/big; done",
    "deleted files": 'for n in 5 6 7 8; do eval "exec $n>big; rm big; head -c 50M /dev/zero >&$n"; done; sleep 30',
    "output": "yes | head -c 2G; sleep 30",
}


@pytest.fixture(scope="module", params=["native", "native without an overlay", "docker", "podman"])
def environment(request, tmp_path_factory):
    kind = request.param.split()[0]
    settings = settings_for(kind, memory_mb=128, max_processes=64, max_output_mb=1, overlay=request.param == kind)
    with environment_for(task_for(kind, tmp_path_factory.mktemp("repo")), settings) as environment:
        yield environment


@pytest.fixture
def box(environment):
    with environment.open() as sandbox:
        yield sandbox


@pytest.mark.parametrize("command", GREEDY.values(), ids=GREEDY)
def test_a_command_that_takes_too_much_is_stopped_and_small_edits_stay(box, command):
    done = box.run(f"echo '# kept' >>calc.py; echo begun; {command}", timeout=25)
    assert "128 MiB (`memory_mb`)" in done.exceeded
    assert (done.ok, done.timed_out, done.output[:6]) == (False, False, b"begun\n")
    assert done.exceeded in done.tail()
    assert box.run("cat calc.py").output == f"{BUGGY}# kept\n".encode()


@pytest.mark.parametrize(
    "command",
    [
        "for n in $(seq 150); do sleep 30 & done; wait",
        "for n in $(seq 150); do setsid sleep 30 & done 2>/dev/null",
        "python3 -c 'import threading as t, time; t.stack_size(2**16); "
        "[t.Thread(target=time.sleep, args=[30]).start() for _ in range(150)]'",
    ],
    ids=["children", "daemons", "threads"],
)
def test_a_command_that_uses_up_the_processes_is_stopped(box, command):
    done = box.run(command, timeout=12)
    assert "64 processes and threads (`max_processes`)" in done.exceeded
    assert not done.timed_out
    assert box.run("echo next | cat").output == b"next\n"


def test_a_background_child_is_stopped_between_commands(box):
    assert box.run("(sleep 0.5; for n in $(seq 12); do head -c 40M /dev/zero >big$n; done; sleep 30) &").ok
    eventually(lambda: box.exceeded)
    assert box.run("true").ok


def test_a_sandbox_that_stays_over_its_limit_is_closed(box):
    assert box.run("head -c 200M /dev/zero | split -b 500k - small; sleep 30", timeout=25).exceeded
    with pytest.raises(LimitExceeded, match="memory_mb"):
        box.run("true")


def test_one_request_for_too_much_names_the_limit(box):
    assert "128 MiB (`memory_mb`)" in box.run("python3 -c 'b\"x\" * 300_000_000'").tail()


def test_shared_pages_and_files_that_come_and_go_are_not_added_up(box):
    forks = "import os, time; held = b'x' * 40_000_000; os.fork(); os.fork(); os.fork(); time.sleep(0.5)"
    assert box.run(f'python3 -c "{forks}"').ok
    assert box.run("for n in $(seq 8); do head -c 40M /dev/zero >big; rm big; done").ok
    assert box.exceeded is None
