import json
import subprocess
import sys

import pyarrow
import pyarrow.parquet
import pytest

from patchjudge.records.errors import InputError
from patchjudge.tasks import files, read_outcomes, read_predictions

ROWS = [
    {"instance_id": "t-1", "model_name_or_path": "org/model", "model_patch": "-a\r\n+é\u2028\n"},
    {"instance_id": "t-2", "model_name_or_path": "org/model", "model_patch": ""},
    {"instance_id": "t-3", "model_name_or_path": "org/model", "model_patch": None},
]
EXPECTED = [("t-1", "org/model", "-a\r\n+é\u2028\n".encode()), ("t-2", "org/model", b""), ("t-3", "org/model", None)]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
FORMS = {
    "lines": LINES,
    "blank lines": "\n" + LINES.replace("\n", "\n \n"),
    "BOM and CRLF": "\ufeff" + LINES.replace("\n", "\r\n"),
    "joined files": "".join("\ufeff" + line + "\n" for line in LINES.split("\n")),
    "no line breaks": LINES.replace("\n", ""),
    "list": json.dumps(ROWS),
    "indented list": "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "dict": json.dumps({row["instance_id"]: row for row in ROWS}, indent=2),
    "dict without ids": json.dumps({row["instance_id"]: dict(list(row.items())[1:]) for row in ROWS}),
    "dict of lists": json.dumps({row["instance_id"]: [row] for row in ROWS}),
    "NaN": LINES.replace("null", "NaN"),
    "patch column": LINES.replace("model_patch", "patch"),
}


def saved(folder, content, name="preds.json"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def read(path):
    return [(p.instance_id, p.agent, p.attempt.patch and p.attempt.patch.read()) for p in read_predictions(path)]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_predictions(tmp_path, form):
    assert read(saved(tmp_path, FORMS[form])) == EXPECTED


def test_parquet_gives_them_too(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "preds")
    assert read(tmp_path / "preds") == EXPECTED


def test_a_key_that_comes_twice_is_two_attempts_and_the_file_names_the_agent(tmp_path):
    path = saved(tmp_path, '{"t-1": "first", "t-1": {"model_patch": "second"}, "7": " \\n"}', "gpt-4.1.json")
    assert read(path) == [("t-1", "gpt-4.1", b"first"), ("t-1", "gpt-4.1", b"second"), ("7", "gpt-4.1", b"")]


def test_half_a_surrogate_pair_costs_one_character_and_escaped_bytes_come_back(tmp_path):
    path = saved(tmp_path, r'{"instance_id": 1, "model_name_or_path": "m\ud83d", "model_patch": "\ud83d \udce9"}')
    assert read(path) == [("1", "m\ufffd", b"\xef\xbf\xbd \xe9")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES[:-20], "preds.json, line 3: the JSON is cut off"),
        (LINES[:30], "preds.json, line 1: the JSON is cut off"),
        (json.dumps(ROWS, indent=1)[:-6], "line 15: the JSON is cut off"),
        (LINES + "Traceback\n", "line 4: this is not JSON"),
        (LINES.encode("utf-16"), "line 1: this is not UTF-8"),
        ("\n", "holds no predictions"),
        ('{"model_patch": ""}', "has no 'instance_id'"),
        ('[{"instance_id": "t"}]', "item 1: this prediction has no 'model_patch'"),
        ('{"instance_id": null, "model_patch": ""}', "instance_id is empty"),
        ('{"instance_id": "t", "model_patch": ["-a"]}', "model_patch must be a diff"),
        ('{"instance_id": "t", "model_patch": "a", "model_patch": "b"}', "given twice"),
        ('{"instance_id": "t", "patch": "a", "problem_statement": "p"}', "this is a task"),
        ('{"instance_id": "t", "patch": "captured"}', "--format predictions"),
        ('{"resolved": ["t-1"], "no_logs": []}', "list of outcomes"),
        ("[1]", "expected an object"),
        ("[" * 100_000, "nested too deeply"),
        (b"PAR1 cut off", "damaged parquet"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_the_file_the_place_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, content))


def test_a_value_that_does_not_fit_in_memory_is_refused_by_name(tmp_path):
    (tmp_path / "wide.json").write_text("[" + "[]," * 5_000_000 + "[]]")
    code = (
        "import resource; from patchjudge.tasks import read_predictions;"
        "resource.setrlimit(resource.RLIMIT_DATA, (150 << 20,) * 2); list(read_predictions('wide.json'))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "InputError: wide.json holds a value that does not fit in memory" in done.stderr


def test_lines_stream_past_the_limit_on_one_value(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT_BYTES", 150)
    assert len(read(saved(tmp_path, LINES * 10))) == 30
    with pytest.raises(InputError, match="Save it as JSON Lines"):
        read(saved(tmp_path, FORMS["indented list"]))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"resolved": ["a"], "no_logs": ["c"], "no_generation": []}, [True, False, None, False]),
        ({"resolved": ["a"], "generated": ["a", "b", "c"], "with_logs": ["a", "b"]}, [True, False, None, None]),
        ({"resolved_ids": ["a"], "unresolved_ids": ["b"], "error_ids": ["c"]}, [True, False, None, None]),
        ({"a": {"resolved": True}, "b": {"resolved": False}}, [True, False, None, None]),
        ({"a": True, "b": False, "c": None}, [True, False, None, None]),
        (
            [
                {"instance_id": "a", "agent": "m", "resolved": True},
                {"instance_id": "b", "agent": "x", "resolved": True},
            ],
            [True, None, None, None],
        ),
    ],
)
def test_what_was_never_graded_is_unknown_and_not_failed(tmp_path, content, expected):
    outcomes = read_outcomes(saved(tmp_path, json.dumps(content)))
    assert [outcomes.get("m", id) for id in "abcd"] == expected


def test_a_folder_of_reports_tells_its_models_apart(tmp_path):
    for model, resolved in (("org__m", True), ("other", False)):
        saved(tmp_path, json.dumps({"t": {"resolved": resolved}}), f"{model}/t/report.json")
    outcomes = read_outcomes(tmp_path)
    assert [outcomes.get(agent, "t") for agent in ("org/m", "other", "third")] == [True, False, None]


@pytest.mark.parametrize("content", ["{}", '{"a": "yes"}', LINES, '{"resolved": ["a"], "no_logs": "b"}'])
def test_a_file_that_is_not_outcomes_is_refused(tmp_path, content):
    with pytest.raises(InputError, match=r"preds\.json"):
        read_outcomes(saved(tmp_path, content))


def test_published_run_reports_are_read(shared_data):
    folder = shared_data / "formats" / "run_report"
    report = read_outcomes(next(folder.glob("deepseek*")))
    assert report.named_after("deepseek/deepseek-chat") and not report.named_after("deepseek/deepseek")
    assert (report.get("", "astropy__astropy-12907"), report.get("", "django__django-15819")) == (True, None)
    assert read_outcomes(next(folder.glob("sb-cli*"))).get("", "django__django-11099") is True
