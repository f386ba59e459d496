import json
import random
import shlex
import socket
import subprocess
import sys
import zlib

import pytest

from patchjudge.agents.checkpoints import files
from patchjudge.agents.checkpoints.checkpointer import only_reads, valid_checkpoints
from patchjudge.records.attempt import Checkpoint, Ending, Restoration
from patchjudge.store.disk import Disk
from patchjudge.store.journal import Blobs, Journal
from support.model_server import ModelServer, bash, say
from support.repos import FIX, FIXED
from support.sandboxes import python_in

KINDS = ["docker", "native", "none"]
WHOLE = Restoration(sandbox="rebuilt")
STATE = r"""for root in . ~ {}; do (cd $root; find . -path ./.git -prune -o -type d -printf '%p/ %m\n' \
-o -type l -printf '%p -> %l\n' -o -printf '%p %y %m %T@\n' -type f -exec sha256sum {{}} + | LC_ALL=C sort); done
git log --format=%s; git status --short"""
REBUILD = """
import json, sys
from pathlib import Path
from patchjudge import agents, sandbox
from patchjudge.records.attempt import Checkpoint
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.store.disk import Disk
from patchjudge.store.journal import Blobs, Journal

folder, task, settings, probe = sys.argv[1:]
folder, task, settings = Path(folder), Task.model_validate_json(task), Settings.model_validate_json(settings)
log = Journal(folder / "checkpoints", Checkpoint, Blobs(folder), Disk(folder))
with sandbox.environment_for(task, settings) as environment:
    with agents.rebuild(task, environment, settings, log) as (shell, restoration):
        print(json.dumps([shell.run(probe).output.decode(), restoration.model_dump()]))
"""


def port_for(kind):
    """Only `none` shares this machine's ports."""
    if kind != "none":
        return 8000
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def serve(kind, port):
    return f"{python_in(kind)} -m http.server {port} --bind 127.0.0.1"


def fetch(kind, port, name):
    code = f"import http.client as h; c = h.HTTPConnection('127.0.0.1', {port}); c.request('GET', '/{name}')"
    return f'{python_in(kind)} -c "{code}; print(c.getresponse().read().decode().strip())"'


def work(rig, commands, **settings):
    with ModelServer([*map(bash, commands), say("Done.")]) as server:
        attempt = rig.ask(server, **settings)
    assert (attempt.exit_reason, attempt.failure) == ("finished", None)
    return attempt


def state(shell, *more):
    return shell.run(STATE.format(" ".join(more))).output.decode(errors="backslashreplace")


@pytest.mark.parametrize(("kind", "agent"), [*((kind, "command") for kind in KINDS), ("docker", "model")])
def test_a_new_process_rebuilds_the_answer_file_and_the_web_server(rig_for, tmp_path, kind, agent):
    rig, port = rig_for(kind), port_for(kind)
    rig.checkpoints = Journal(tmp_path / "checkpoints", Checkpoint, Blobs(tmp_path), Disk(tmp_path))
    commands = ["echo 42 >>~/answer.txt", f"cd ~ && {serve(kind, port)} &"]
    work(rig, commands) if agent == "model" else rig.attempt(agent_command="; ".join(commands))
    probe = f"cat ~/answer.txt; {fetch(kind, port, 'answer.txt')}"
    assert rig.sandbox.run(probe).output == b"42\n42\n"
    rig.sandbox.close()

    task = rig.task.replace(reference=None, test_patch=None)
    arguments = [tmp_path, task.model_dump_json(), rig.settings.model_dump_json(), probe]
    done = subprocess.run([sys.executable, "-c", REBUILD, *arguments], stdout=subprocess.PIPE, check=True)
    assert json.loads(done.stdout) == ["42\n42\n", {"sandbox": "rebuilt", "lost": []}]


def test_a_daemon_comes_back_once_with_its_folder_variables_and_log(rig_for):
    rig = rig_for("docker")
    start = f"mkdir /srv/www; cd /srv/www; echo hi >page; (setsid env -i MODE=1 {serve('docker', 81)} 2>/srv/log &)"
    work(rig, [start, "sleep 500 & echo $! >/tmp/pid", "kill $(cat /tmp/pid)"])
    shell, restoration = rig.rebuild()
    assert restoration == WHOLE
    assert shell.run(fetch("docker", 81, "page")).output == b"hi\n"
    assert b"GET /page" in shell.read("/srv/log")
    [service] = rig.checkpoints[-1].services
    assert (service.variables["MODE"], service.ports) == ("1", (81,))


def test_what_cannot_come_back_is_named(rig_for):
    rig = rig_for("native")
    script = "echo 'sleep 300' >~/gone; bash ~/gone & sleep 0.3; rm ~/gone; head -c 3000000 /dev/zero >~/big"
    rig.attempt(agent_command=f"{script}; echo small >~/small; (sleep 400; echo later) &", max_checkpoint_mb=1)
    shell, restoration = rig.rebuild()
    lost = "\n".join(restoration.lost)
    assert "/big: too large" in lost
    assert "/gone` is not running: it exited" in lost
    assert "a shell job" in lost
    assert shell.run("cat ~/small").output == b"small\n"


@pytest.mark.parametrize("redirects", [False, True])
def test_changes_deep_in_the_image_are_restored(rig_for, monkeypatch, redirects):
    monkeypatch.setattr(files, "_redirects", lambda *_: redirects)
    rig = rig_for("docker")
    work(
        rig,
        [
            "echo edited >>/usr/share/base-files/motd; rm /usr/share/base-files/profile",
            "rm -r /usr/share/dpkg; mkdir /usr/share/dpkg; echo new >/usr/share/dpkg/only",
            "mv /usr/share/common-licenses /opt/moved; chmod 700 /usr/share/base-passwd",
            "rm -r /usr/share/pam; ln -s base-passwd /usr/share/pam",
            "rm /usr/share/pam; mkdir /usr/share/pam; echo mine >/usr/share/pam/group.master",
        ],
    )
    folders = ["/opt", "/usr/share/{base-files,base-passwd,dpkg,pam}"]
    expected = state(rig.sandbox, *folders)
    shell, restoration = rig.rebuild()
    assert (state(shell, *folders), restoration) == (expected, WHOLE)
    assert shell.read("/usr/share/base-files/profile") is None


def random_step(rng):
    names = ["calc.py", "tests", "tests/test_calc.py", "a", "a/f", "b", "b/f", "a/deep/er", "x\\y\n", "caf\udce9"]
    one, other = (rng.choice(["./", "./", "~/"]) + shlex.quote(name) for name in rng.sample(names, 2))
    step = rng.choice(
        [
            f"mkdir -p $(dirname {one}); echo $RANDOM >>{one}",
            f"mkdir -p $(dirname {one}); echo {rng.randrange(9)} >{one}",
            f"rm -rf {one}",
            f"rm -rf {one}; mkdir -p {one}",
            f"mv -T {one} {other}",
            f"mv -T {one} t; mv -T {other} {one}; mv -T t {other}",
            f"chmod 7{rng.randrange(8)}0 {one}",
            f"rm -rf {one}; ln -s tests {one}",
            f"ln {one} {other}",
            f"touch -d 2001-01-01 {one}",
            "git add -A; git -c user.name=A -c user.email=a@example.invalid commit -qm step",
        ]
    )
    return step.replace("'caf\udce9'", r"$'caf\xe9'")


@pytest.mark.parametrize("kind", KINDS)
def test_random_steps_are_restored_exactly(rig_for, kind):
    rig, rng = rig_for(kind), random.Random(kind)
    work(rig, ["\n".join(random_step(rng) for _ in range(rng.randrange(1, 6))) for _ in range(30)])
    expected = state(rig.sandbox)
    shell, restoration = rig.rebuild()
    assert (state(shell), restoration) == (expected, WHOLE)


def test_a_step_that_changes_nothing_saves_nothing(rig_for):
    rig = rig_for("docker")
    work(rig, ["echo x >new", "sleep 0.05", "date", "find . -name x", "python3 -c pass"])
    assert [saved.step for saved in rig.checkpoints if saved.step > 5 and not saved.ending] == []


def test_a_secret_written_to_a_file_or_held_by_a_service_is_restored_but_not_saved(rig, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "s3cret-value")
    command = 'echo "$SERVICE_TOKEN" >~/.token; COPY=$SERVICE_TOKEN sleep 300 &'
    rig.attempt(agent_command=command, agent_env=["SERVICE_TOKEN"])
    final = rig.checkpoints[-1]
    assert "COPY" in final.services[0].variables
    assert b"s3cret" not in zlib.decompress(final.changes.read()) + final.model_dump_json().encode()
    assert rig.rebuild()[0].run("cat ~/.token").output == b"s3cret-value\n"


def test_without_a_final_checkpoint_the_patch_is_all_there_is(rig):
    rig.attempt(agent="gold", checkpoints=False)
    shell, restoration = rig.rebuild(FIX.encode())
    assert shell.read("calc.py").decode() == FIXED
    assert restoration.lost == ("everything but the patch, since there is no final checkpoint",)


def test_a_sandbox_without_the_tools_still_gives_its_patch(rig_for):
    rig = rig_for("docker")
    attempt = work(rig, ["echo x >new; mv /usr/bin/tar /tmp", "echo y >>new"])
    assert b"+x\n+y\n" in attempt.patch.read()
    assert "GNU tar" in attempt.notes[0]
    assert [saved.command for saved in rig.checkpoints[1:]] == ["echo x >new; mv /usr/bin/tar /tmp", "echo y >>new"]


def test_a_retry_voids_what_an_earlier_try_left_of_an_unfinished_step():
    begun, finished, unfinished, again = (Checkpoint(step=step, base=str(n)) for n, step in enumerate([0, 3, 5, 5]))
    assert valid_checkpoints([begun, finished, unfinished], messages=5) == [begun, finished]
    assert valid_checkpoints([begun, finished, unfinished, again], messages=6) == [begun, finished, again]
    last = Checkpoint(step=5, ending=Ending(reason="finished"))
    assert valid_checkpoints([begun, finished, last], messages=5) == [begun, finished, last]


@pytest.mark.parametrize("command", ["cd src && grep -rn 'a b' . 2>/dev/null | head -5", "sed -n '1,9p' a/b.py; ls"])
def test_a_command_that_plainly_reads_needs_no_scan(command):
    assert only_reads(command)


@pytest.mark.parametrize(
    "command",
    [
        *("cat a >b", "ls; rm a", "ls\nrm a", "echo $(rm a)", "echo `rm a`", "cat <(rm a)", "ls & rm a", "ls | tee a"),
        *("tail -f log &", "ls () { rm a; }", "lsattr", "sed -n 1,9p -i a", "sed -n '1,9p;w b' a", "ls 2>/dev/nullish"),
    ],
)
def test_any_other_command_does(command):
    assert not only_reads(command)
