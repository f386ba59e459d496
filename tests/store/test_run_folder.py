import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchjudge import pipeline
from patchjudge.records.errors import InputError, StoreError
from patchjudge.records.model import Message
from patchjudge.store import Run
from patchjudge.store.disk import append_line
from patchjudge.store.writer import Writer
from support.batches import bare_task, column, prediction


@pytest.fixture
def run(tmp_path):
    return pipeline.evaluate([bare_task()], [prediction(), prediction(b"\xe9")], out=tmp_path / "run", tests=False)


@given(whole=st.lists(st.integers(0, 200_000), max_size=3), torn=st.integers(0, 200_000))
def test_a_line_that_was_cut_off_is_dropped_before_the_next(tmp_path_factory, whole, torn):
    path = tmp_path_factory.mktemp("journal") / "file"
    kept = b"".join(b"x" * size + b"\n" for size in whole)
    path.write_bytes(kept + b"y" * torn)
    assert append_line(path, b"new", sync=False) == len(kept)
    assert path.read_bytes() == kept + b"new\n"


def test_a_record_that_was_cut_off_is_missing_and_is_made_again(run):
    scores, path = column(run, "merge_score"), run.path / "scores.jsonl"
    path.write_bytes(path.read_bytes()[:-20])
    assert column(Run.open(run.path), "unscored_reason") == [None, "pending"]
    assert column(pipeline.resume(run.path), "merge_score") == scores


def test_patches_are_kept_byte_for_byte(run):
    assert list(Run.open(run.path).results())[1].attempt.patch.read() == b"\xe9"


def test_any_id_or_name_gets_its_own_path_inside_the_folder(tmp_path):
    names = ["../../escape", "/abs", "a:b", "a_b", "Case", "case", "..", "é" * 300, "nul\0"]
    predictions = [
        prediction(instance_id=name, agent=name, conversation=[Message(role="user", content=name)]) for name in names
    ]
    run = pipeline.evaluate(map(bare_task, names), predictions, out=tmp_path / "a" / "b" / "run", tests=False)
    assert [message.content for id in run.plan for message in run.conversation(id)] == names
    assert len({path.name.lower() for path in (run.path / "conversations").iterdir()}) == len(names)
    assert all(path.is_relative_to(run.path) for path in tmp_path.rglob("*") if path.is_file())


def test_a_second_writer_is_refused_while_a_reader_is_not(run):
    with Writer.reopen(run.path):
        with pytest.raises(InputError, match="Another process"):
            pipeline.resume(run.path)
        assert len(Run.open(run.path).plan) == 2


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        pipeline.evaluate([bare_task()], [prediction()], out=tmp_path, tests=False)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_later_format_is_refused_by_name(run):
    (run.path / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        Run.open(run.path)


def test_a_record_of_an_unknown_shape_is_refused_by_line(run):
    path = run.path / "scores.jsonl"
    path.write_bytes(path.read_bytes() + b"{}\n")
    with pytest.raises(InputError, match=r"scores\.jsonl, line 3"):
        Run.open(run.path)


def test_a_changed_blob_is_never_taken_for_the_patch(run):
    patch = next(Run.open(run.path).results()).attempt.patch
    next(run.path.glob(f"blobs/*/{patch.sha256}")).write_text("something else")
    with pytest.raises(StoreError, match="no longer matches"):
        patch.read()
