import json
import random
import shlex

import pytest

from patchjudge import sandbox
from patchjudge.diff import capture, parse
from patchjudge.diff.capture import Capture, CaptureError
from patchjudge.records.errors import SandboxError
from patchjudge.records.task import Task
from support.repos import commit
from support.sandboxes import settings_for

FILES = {
    "a.py": "one\ntwo\nthree\n",
    "pkg/b.py": "".join(f"line {number}\n" for number in range(30)),
    "crlf.txt": b"one\r\ntwo\r\n",
    "latin.txt": b"caf\xe9\nold\n",
    "image.bin": bytes(range(256)),
    ".gitignore": "build/\n*.log\n",
}
TREE = r"""find . -name .git -prune -o -type l -printf '%p -> %l\n' \
-o -type f \( -perm -100 -printf 'x %p\n' -o -true \) -exec sha256sum {} + | LC_ALL=C sort"""
GIT = "git -c user.name=A -c user.email=a@example.invalid -c protocol.file.allow=always"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    repo = tmp_path_factory.mktemp("capture")
    task = Task(instance_id="t", problem_statement="", repo=str(repo), base_commit=commit(repo, FILES))
    with sandbox.environment_for(task, settings_for("docker", max_output_mb=1)) as environment:
        yield environment


@pytest.fixture(scope="module")
def opened(environment):
    with environment.open() as shell:
        run(shell, f"cp -a . {shell.scratch}/pristine")
        yield shell


@pytest.fixture
def shell(opened):
    """Starting a container for each test would take most of the time."""
    run(opened, f"find . -mindepth 1 -delete; cp -a {opened.scratch}/pristine/. .; rm -f ~/.gitconfig")
    return opened


def run(shell, script):
    done = shell.run(f"set -e; {script}")
    assert done.ok, done.tail()
    return done.output


def captured(shell, script, before=":"):
    """The capture of `script`, once `git apply` has rebuilt the same tree from it in a fresh copy."""
    copy = f"{shell.scratch}/copy"
    run(shell, f"{before}\nrm -rf {copy}; cp -a . {copy}")
    start = Capture(shell)
    run(shell, script)
    result = start.finish()
    # This is the trip that a prediction makes.
    shell.write(f"{shell.scratch}/result.patch", json.loads(json.dumps(result.patch.decode())).encode())
    if result.patch:
        run(shell, f"cd {copy}; git apply --whitespace=nowarn ../result.patch")
    if not result.notes:
        assert run(shell, f"cd {copy}; {TREE}") == run(shell, f"rm -rf __pycache__ .pytest_cache; {TREE}")
    return result


def paths(result):
    return sorted({file.path for file in parse(result.patch).files})


def test_no_change_is_an_empty_patch(shell):
    assert captured(shell, f"touch a.py; {GIT} commit -q --allow-empty -m nothing").patch == b""


def test_commits_staging_branches_and_new_files_are_one_diff_from_the_start(shell):
    result = captured(
        shell,
        f"""git checkout -q -b other; echo x >>a.py; {GIT} commit -qam one
        echo y >>pkg/b.py; git add pkg; echo z >new.py; echo stashed >>crlf.txt; {GIT} stash push -q crlf.txt""",
    )
    assert paths(result) == ["a.py", "new.py", "pkg/b.py"]


def test_every_kind_of_content_and_name_is_rebuilt_byte_for_byte(shell):
    result = captured(
        shell,
        r"""printf 'one\r\nchanged\r\n' >crlf.txt; printf 'caf\xe9\nnew\n' >latin.txt; printf '\0\1\xff' >>image.bin
        printf 'no newline' >>a.py; chmod +x a.py; ln -s a.py link; ln -s $'caf\xe9' odd-link; mv pkg/b.py moved.py
        : >empty; printf 'diff --git a/x b/x\n\xe9\n' >new-latin; printf 'a\rb\r' >cr.txt
        for name in 'a b' ' lead ' -rf ':(top)x' '*' 'q"uo\te' $'new\nline' $'t\tab' $'caf\xe9' é; do
            echo hi >"./$name"; done""",
    )
    assert b"rename from pkg/b.py" in result.patch
    assert b"+changed\r\n" in result.patch


def test_only_files_that_are_not_utf8_become_binary_hunks(shell):
    result = captured(shell, "echo é >>a.py; echo plain >>latin.txt")
    assert result.patch.decode().count("GIT binary patch") == 1
    assert [line.text for file in parse(result.patch).files for line in file.added] == ["é", "plain"]


def test_files_folders_and_links_may_take_each_others_place(shell):
    result = captured(shell, "rm a.py; mkdir a.py; echo in >a.py/f; mv pkg real; ln -s real pkg; ln -sf x latin.txt")
    assert "a.py/f" in paths(result)


def test_an_edit_that_keeps_size_and_time_is_seen(shell):
    assert paths(captured(shell, "cp -p a.py t; printf ONE 1<>a.py; touch -r t a.py; rm t")) == ["a.py"]


def test_what_was_already_dirty_is_not_the_agents(shell):
    result = captured(shell, "echo mine >>pkg/b.py", before="echo dirt >>a.py; echo dirt >stray; chmod +x crlf.txt")
    assert paths(result) == ["pkg/b.py"]


@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf .git",
        "rm -rf .git; git init -q",
        "echo '[broken' >>.git/config; echo junk >.git/index; echo junk >.git/HEAD",
        "git update-index --assume-unchanged a.py; echo new.txt >>.git/info/exclude || mkdir .git/info",
        "git config --global diff.noprefix true; git config --global core.autocrlf true; git config color.ui always",
        "git config core.fsmonitor 'touch ran'; git config diff.external 'touch ran'; git config core.filemode false",
    ],
)
def test_the_repositorys_git_folder_and_settings_do_not_matter(shell, damage):
    edits = r"printf 'x\r\n' >>a.py; echo new >new.txt; chmod +x pkg/b.py"
    start = Capture(shell)
    run(shell, edits)
    expected = start.finish()
    run(shell, damage)
    assert start.finish() == expected
    assert paths(expected) == ["a.py", "new.txt", "pkg/b.py"]


def test_attributes_neither_convert_nor_hide_a_change(shell):
    start = Capture(shell)
    run(shell, r"echo '* text eol=lf ident -diff filter=x' >.gitattributes; printf '$Id: 1 $\r\n' >>crlf.txt")
    assert b"+$Id: 1 $\r\n" in start.finish().patch


def test_edits_in_a_submodule_and_a_nested_repository_are_plain_files(shell):
    library = f"{shell.scratch}/library"
    submodule = f"""rm -rf {library}; git init -q {library}; echo v1 >{library}/lib.log; git -C {library} add .
    {GIT} -C {library} commit -qm one; {GIT} submodule -q add {library} vendor; {GIT} commit -qm vendor"""
    nested = f"git init -q inner; echo hi >inner/f; git -C inner add f; {GIT} -C inner commit -qm one"
    result = captured(shell, f"echo v2 >vendor/lib.log; echo new >vendor/new; {nested}", before=submodule)
    assert paths(result) == ["inner/f", "vendor/lib.log", "vendor/new"]
    assert b"160000" not in result.patch


def test_caches_are_left_out_even_when_committed(shell):
    script = "mkdir __pycache__ .pytest_cache; echo x | tee __pycache__/a.pyc .pytest_cache/v; git add -A"
    assert captured(shell, script) == capture.Captured(b"")


def test_ignored_files_are_left_out_and_named_unless_staged_on_purpose(shell):
    result = captured(shell, "mkdir build; echo x | tee build/out run.log keep.log; git add -f keep.log")
    assert paths(result) == ["keep.log"]
    assert result.notes == ("The patch leaves out changes to files that Git ignores: build/out, run.log.",)


def test_changing_the_ignore_rules_neither_hides_edits_nor_credits_old_build_products(shell):
    result = captured(shell, "echo '*.py' >.gitignore; echo x >>a.py", before="mkdir build; echo old >build/out")
    assert paths(result) == [".gitignore", "a.py"]


def test_a_path_that_git_refuses_is_named(shell):
    result = captured(shell, "mkdir .GIT; echo x | tee .GIT/f >>a.py")
    assert (paths(result), result.notes) == (
        ["a.py"],
        ("The patch leaves out changes to paths that Git refuses: .GIT/f.",),
    )


def test_a_patch_larger_than_the_output_cap_comes_whole(shell):
    assert len(captured(shell, "seq 400000 >numbers").patch) > 2 * 2**20


def test_a_byte_lost_on_the_way_out_fails_the_capture(shell, monkeypatch):
    start = Capture(shell)
    run(shell, "echo hello >>a.py")
    read = shell.read
    monkeypatch.setattr(shell, "read", lambda path: read(path).replace(b"+hello", b"+hell"))
    with pytest.raises(CaptureError, match="does not rebuild"):
        start.finish()


def test_a_patch_past_the_limit_is_refused(shell, monkeypatch):
    monkeypatch.setattr(capture, "MAX_PATCH", 10)
    with pytest.raises(CaptureError, match="the limit is 10"):
        captured(shell, "echo x >>a.py")


def test_a_time_out_is_an_error_and_not_an_empty_patch(shell, monkeypatch):
    start = Capture(shell)
    monkeypatch.setattr(capture, "TIMEOUT", 0.05)
    monkeypatch.setattr(capture, "_LIST", "sleep 60")
    with pytest.raises(CaptureError, match="no result in"):
        start.finish()


def test_a_dead_sandbox_is_an_error_and_not_an_empty_patch(environment):
    with environment.open() as shell:
        start = Capture(shell)
    with pytest.raises(SandboxError):
        start.finish()


def random_edit(rng):
    names = ["a.py", "pkg", "pkg/b.py", "crlf.txt", "latin.txt", "image.bin", "x y", "d/é", "d", 'q"\\', "-n"]
    one, other = (shlex.quote(f"./{name}") for name in rng.sample(names, 2))
    pieces = [r"line\n", r"\r\n", r"\xe9", "é", r"\0", r"-- \n", r"\n", "@@ ", r"\\ No newline", r" \t"]
    content = "".join(rng.choices(pieces, k=rng.randrange(8)))
    return rng.choice(
        [
            f"[ -L {one} ] || printf -- '{content}' >>{one}",
            f"rm -rf {one}; mkdir -p $(dirname {one}); printf -- '{content}' >{one}",
            f"rm -rf {one}",
            f"mv -T {one} {other}",
            f"cp -aT {one} {other}",
            f"chmod +x {one}",
            f"rm -rf {one}; ln -s nowhere-{rng.randrange(9)} {one}",
            f"git add -A; {GIT} commit -qm step",
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_edits_are_rebuilt_from_the_patch(shell, seed):
    rng = random.Random(seed)
    script = "\n".join(f"({random_edit(rng)}) || true" for _ in range(rng.randrange(3, 25)))
    assert captured(shell, script).notes == ()
