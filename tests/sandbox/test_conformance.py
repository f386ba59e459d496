"""What every kind of sandbox must do. A new kind joins with one line in support/sandboxes.py."""

import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchjudge.records.errors import SandboxError
from patchjudge.sandbox import environment_for
from patchjudge.sandbox.protocol import AGENT_FOLDER
from support.repos import BUGGY
from support.sandboxes import KINDS, eventually, python_in, settings_for, task_for

ALIVE = "grep -qs '^State:.[^Z]' /proc/{}/status"


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def environment(kind, tmp_path_factory):
    settings = settings_for(kind, memory_mb=512, max_processes=64, max_output_mb=1, pass_env=("SHARED_ON_PURPOSE",))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOME_API_KEY", "not-for-sandboxes")
        patch.setenv("SHARED_ON_PURPOSE", "it's here")
        with environment_for(task_for(kind, tmp_path_factory.mktemp("repo")), settings) as environment:
            yield environment


@pytest.fixture(scope="module")
def box(environment):
    with environment.open() as sandbox:
        yield sandbox


@pytest.fixture
def isolated(kind):
    if kind == "none":
        pytest.skip("`none` isolates nothing")


def test_it_starts_in_a_clean_copy_of_the_base_commit(environment, box, kind):
    assert environment.info.sandbox == kind
    assert box.read("calc.py") == BUGGY.encode()
    assert box.run("pwd; git status --short").output == f"{box.workdir}\n".encode()
    assert box.run(f"{python_in(kind)} -B -m pytest -p no:cacheprovider tests").ok


def test_an_agents_folder_is_read_only_and_shown_to_the_agent_alone(environment, box, isolated, tmp_path):
    folder = tmp_path / 'a, "b": c'
    folder.mkdir()
    (folder / "program").write_text("installed")
    with environment.with_agent_folder(folder).open() as sandbox:
        assert sandbox.read(f"{AGENT_FOLDER}/program") == b"installed"
        assert not sandbox.run(f"touch {AGENT_FOLDER}/new").ok
    assert box.read(f"{AGENT_FOLDER}/program") is None


def test_output_is_interleaved_and_the_status_is_kept(box):
    done = box.run("echo a; echo b >&2; printf c; exit 7")
    assert (done.output, done.exit_code, done.timed_out, done.omitted) == (b"a\nb\nc", 7, False, 0)


def test_commands_share_no_shell_state(box):
    box.run("cd /; export LEFT=1; set -e; exec >/dev/null")
    assert box.run('echo "$PWD ${LEFT-}"').output == f"{box.workdir} \n".encode()


def test_variables_are_data_and_last_for_one_command(box):
    value = "$(echo no) 'a' \"b\"\n\\"
    assert box.run('printf %s "$V"', env={"V": value}).output == value.encode()
    assert box.run('printf %s "${V-}"').output == b""


@pytest.mark.parametrize("command", ["echo 'open", "cat <<END", "fi", "-x", "echo \0"])
def test_a_malformed_command_harms_only_itself(box, command):
    assert b"bash" in box.run(command).output
    assert box.run("echo fine").output == b"fine\n"


def test_a_command_that_reads_input_gets_none(box):
    assert box.run("cat; read -r line || echo none").output == b"none\n"


def test_a_command_may_be_longer_than_an_argument(box):
    assert box.run(f"wc -c <<'END'\n{'x' * 300_000}\nEND").output.strip() == b"300001"


@given(st.binary(max_size=200).filter(lambda data: b"\0" not in data))
def test_any_bytes_reach_the_command(box, data):
    assert box.run('printf %s "$V"', env={"V": data.decode(errors="surrogateescape")}).output == data


def test_output_cannot_pass_for_the_end_of_a_reply(box):
    everything_it_knows = "set; env; cat /proc/$$/cmdline /proc/$PPID/cmdline"
    done = box.run(f"{{ {everything_it_knows}; }} | sed 's/$/000/'; printf '%032d000' 0; echo last; exit 3")
    assert (done.exit_code, done.output[-5:]) == (3, b"last\n")


def test_a_flood_keeps_its_head_and_tail(box):
    done = box.run("echo first; head -c 3000000 /dev/zero; echo last")
    assert (done.output[:6], done.output[-5:], len(done.output)) == (b"first\n", b"last\n", 2**20)
    assert done.omitted == 3_000_011 - 2**20


def test_an_endless_flood_meets_its_deadline(box):
    done = box.run("yes", timeout=0.2, max_output=100)
    assert (done.timed_out, len(done.output)) == (True, 100)
    assert box.run("echo next").output == b"next\n"


def test_a_time_out_kills_the_whole_group_and_keeps_the_output(box):
    done = box.run("trap '' TERM; sleep 600 & echo $!; wait", timeout=0.5)
    assert done.timed_out and not done.ok
    eventually(lambda: not box.run(ALIVE.format(int(done.output))).ok)


def test_a_child_outlives_its_command_and_stays_out_of_later_replies(box):
    child = int(box.run(f"(sleep 0.1; seq 100000; touch {box.scratch}/wrote; exec sleep 600) & echo $!").output)
    assert box.run(f"until [ -e {box.scratch}/wrote ]; do sleep 0.02; done; echo only").output == b"only\n"
    assert box.run(f"{ALIVE.format(child)} && kill {child}").ok


def test_a_command_that_kills_its_own_group_ends(box):
    assert box.run("kill -9 0").exit_code == 137


def test_a_command_that_kills_its_parent_ends(box):
    assert not box.run("kill -9 $PPID").timed_out
    assert box.run("true").ok


def test_another_thread_can_interrupt_a_command(box):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.run, "sleep 600")
        eventually(lambda: box.interrupt() or running.done())
    assert running.result().timed_out
    assert box.run("true").ok


def test_it_is_still_usable_after_ctrl_c(box):
    # A shell starts background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        box.run("sleep 600")
    assert box.run("echo captured").output == b"captured\n"


def test_threads_get_their_own_replies(box):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: int(box.run(f"echo {n}").output), range(20))) == list(range(20))


@pytest.mark.parametrize("data", [b"", b"a\r\n\0\xff", bytes(range(256)) * 12_000], ids=["empty", "odd", "past-cap"])
def test_files_move_whole(box, data):
    path = f"{box.scratch}/new folder/-it's $é\n"
    box.write(path, data)
    assert box.read(path) == data


def test_what_is_no_file_reads_as_absent(box):
    box.run(f"mkfifo {box.scratch}/pipe")
    assert [box.read(path) for path in ("absent", "tests", f"{box.scratch}/pipe")] == [None] * 3


@pytest.mark.parametrize("path", ["tests", "calc.py/below"])
def test_a_failed_write_says_so_and_its_data_is_not_run(box, path):
    with pytest.raises(SandboxError, match="cannot write"):
        box.write(path, f"touch {box.scratch}/ran\0".encode() * 5000)
    assert box.read(f"{box.scratch}/ran") is None


def test_it_sees_only_the_variables_passed_on(box):
    seen = box.run("env").output
    assert b"not-for-sandboxes" not in seen
    assert b"SHARED_ON_PURPOSE=it's here" in seen


def test_sandboxes_share_no_files(environment, box):
    with environment.open() as other:
        assert other.run('echo changed | tee calc.py ~/left "${TMPDIR:-/tmp}/left"').ok
    assert box.read("calc.py") == BUGGY.encode()
    assert not box.run('[ -e ~/left ] || [ -e "${TMPDIR:-/tmp}/left" ]').ok


def test_memory_is_limited(box, kind):
    assert not box.run(f"{python_in(kind)} -c 'b\"x\" * 700_000_000'").ok
    assert box.run(f"{python_in(kind)} -c 'b\"x\" * 7_000_000'").ok


def test_running_out_of_memory_leaves_no_file_in_the_users_folder(environment, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with environment.open() as sandbox:
        assert not sandbox.run(f"{python_in(kind)} -c 'b\"x\" * 700_000_000'").ok
    assert not list(tmp_path.iterdir())


def test_it_cannot_reach_a_server_on_the_host(box, isolated):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert not box.run(f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}").ok
    assert box.run("tail -n +2 /proc/net/route").output == b""


def test_it_cannot_see_the_hosts_files(box, isolated, tmp_path):
    (tmp_path / "private").write_text("x")
    assert box.read(str(tmp_path / "private")) is None


def test_it_cannot_gain_privileges(box, isolated):
    status = dict(line.split(":\t") for line in box.run("grep -E '^(Cap|NoNew)' /proc/self/status").tail().splitlines())
    net_admin, sys_ptrace, sys_admin = 1 << 12, 1 << 19, 1 << 21
    assert int(status["CapEff"], 16) & (net_admin | sys_ptrace | sys_admin) == 0
    assert status["NoNewPrivs"] == "1"


def test_closing_ends_the_running_command_and_the_children(environment):
    sandbox = environment.open()
    name = f"child-{os.urandom(8).hex()}"
    sandbox.run(f"(exec -a {name} sleep 600) &")
    eventually(lambda: on_the_host(name))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sandbox.run, "sleep 600")
        sandbox.close()
    assert isinstance(running.exception(), SandboxError)
    eventually(lambda: not on_the_host(name))
    sandbox.close()
    for use in (lambda: sandbox.run("true"), lambda: sandbox.read("calc.py"), lambda: sandbox.write("a", b"")):
        with pytest.raises(SandboxError, match="closed"):
            use()


def on_the_host(name):
    return name in subprocess.run(["ps", "-A", "-o", "args="], capture_output=True, text=True, check=True).stdout


def test_a_query_starts_in_the_repository_and_leaves_nothing_behind(box):
    done = box.query("cat calc.py; cat; export LEFT=1; cd /; echo oops >&2; exit 3")
    assert (done.exit_code, done.output) == (3, f"{BUGGY}oops\n".encode())
    assert box.query("echo $LEFT$PWD").output == f"{box.workdir}\n".encode()


def test_no_part_of_a_passed_value_is_left_where_output_is_cut(environment, monkeypatch):
    monkeypatch.setenv("SHARED_ON_PURPOSE", "q7Zrw9Lx4Kd0PmT2")
    with environment.open() as sandbox:
        done = sandbox.run("echo a q7Zrw9Lx4Kd0PmT2 q7Zrw9Lx4Kd0PmT2 z", max_output=20)
    assert done.output == b"a *************** z\n"
