import pytest

from patchjudge.agents.builtin import Prompts
from patchjudge.config import amend, load_settings, parse_assignment
from patchjudge.judge import PatchJudge, quick_judge, score_batch
from patchjudge.records.errors import InputError
from patchjudge.records.settings import Settings
from patchjudge.util.plugins import MAX_FILE, load_module
from support.model_server import ModelServer, verdict
from support.repos import FIX


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "patchjudge.toml"


def test_a_flag_beats_the_environment_which_beats_the_file(file, monkeypatch):
    file.write_bytes(b"\xef\xbb\xbfworkers = 1\r\nattempts = 1\r\nmax-tries = 1\r\n")
    monkeypatch.setenv("PATCHJUDGE_WORKERS", "2")
    monkeypatch.setenv("PATCHJUDGE_ATTEMPTS", "2")
    settings = load_settings(workers=3)
    assert (settings.workers, settings.attempts, settings.max_tries, settings.sandbox) == (3, 2, 1, "auto")


def test_python_callers_follow_the_file_and_the_environment(file, monkeypatch):
    file.write_text('judge_model = "m"')
    with ModelServer([verdict(7)]) as server:
        monkeypatch.setenv("PATCHJUDGE_JUDGE_URL", server.url)
        (batched,) = score_batch([{"problem_statement": "add is wrong", "agent_patch": FIX}])
        assert quick_judge("add is wrong", FIX).value == batched.value == 70
    assert quick_judge("add is wrong", FIX, judge_model=None).judge == "builtin"
    file.unlink()
    assert PatchJudge().name == "builtin"


def test_complete_settings_leave_the_file_and_the_environment_unread(file, monkeypatch):
    file.write_text("not TOML")
    monkeypatch.setenv("PATCHJUDGE_JUDGE_MODEL", "m")
    assert PatchJudge(Settings(), workers=1).settings == Settings(workers=1)


def test_the_inspect_scorer_reads_neither_the_file_nor_the_environment(file, monkeypatch):
    pytest.importorskip("inspect_ai")
    from patchjudge.interop.inspect.scorer import merge_score

    file.write_text("not TOML")
    monkeypatch.setenv("PATCHJUDGE_WORKERS", "none at all")
    assert callable(merge_score())


def test_a_saved_run_ignores_todays_environment(monkeypatch):
    saved = load_settings(attempts=4)
    monkeypatch.setenv("PATCHJUDGE_ATTEMPTS", "9")
    assert amend(saved, {"workers": 2}) == saved.replace(workers=2)


@pytest.mark.parametrize(
    ("assignment", "name", "value"),
    [
        ("max-tries = 7", "max_tries", 7),
        ("tests=false", "tests", False),
        ('agent_env=["A", "B"]', "agent_env", ("A", "B")),
        ("agent_command=[ -f x ] && y=1", "agent_command", "[ -f x ] && y=1"),
        ("max_cost=null", "max_cost", None),
    ],
)
def test_any_setting_can_be_typed(assignment, name, value):
    assert getattr(load_settings(**dict([parse_assignment(assignment)])), name) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("wokers = 2", "no setting wokers, named in patchjudge.toml. Did you mean workers"),
        ("workers = 0", "workers, from patchjudge.toml: Input should be greater"),
        ("workers = ", "Cannot read patchjudge.toml, which must be TOML.*"),
    ],
)
def test_a_bad_setting_is_named_with_its_source(file, text, cause):
    file.write_text(text)
    with pytest.raises(InputError, match=cause):
        load_settings()


def test_deep_nesting_is_refused_as_bad_input(file):
    with pytest.raises(InputError, match="Setting scorers"):
        load_settings(**dict([parse_assignment("scorers=" + "[" * 100_000)]))
    file.write_text("a=" + "[" * 5000)
    for read in (load_settings, lambda: Prompts(file)):
        with pytest.raises(InputError, match="recursion"):
            read()


def test_settings_prompts_and_scorer_files_past_the_limit_are_refused(file):
    scorer = file.with_name("scorer.py")
    for path in (file, scorer):
        path.write_bytes(b"#" * (MAX_FILE + 1))
    for read in (load_settings, lambda: Prompts(file), lambda: load_module(str(scorer))):
        with pytest.raises(InputError, match="limit of 4 MiB"):
            read()


def test_a_bare_word_for_a_list_is_told_how_to_write_one():
    with pytest.raises(InputError, match=r'pass_env, from the options: .* a list, such as \["a", "b"\]'):
        load_settings(**dict([parse_assignment("pass_env=DB_URL")]))
