import pytest

from patchjudge.code import grammars
from patchjudge.code.change import compare
from patchjudge.records.base import Blob
from patchjudge.records.verification import TouchedFile
from patchjudge.verify.checks.pull_request.mutants import edited, parts_of

GO = """package shop

func Split(n int) (a, b int, err error) {
\tif n < 0 {
\t\treturn 0, 0, fmt.Errorf("negative")
\t}
\ta = n / 2
\tlog.Print(a)
\treturn a, n - a, nil
}
"""
TYPESCRIPT = """export const half = (n: number): number => {
  if (n < 0) throw new Error("negative");
  const part = n / 2;
  calls++;
  return part;
};
"""
PYTHON = """def half(n):
    if n < 0:
        raise ValueError("é")
    pair = "é", n @ 2
    logger.debug(pair)
    return pair[1]
"""


def parts(path, before, after):
    return parts_of(compare(TouchedFile(path=path, before=before and Blob.of(before), after=Blob.of(after))))


@pytest.mark.parametrize(
    ("path", "source", "lines"),
    [("a.go", GO, [4, 5, 7, 9]), ("a.ts", TYPESCRIPT, [2, 3, 4, 5]), ("a.py", PYTHON, [2, 3, 4, 6])],
)
def test_each_changed_statement_has_a_mutant_that_parses(path, source, lines):
    (part,) = parts(path, None, source)

    assert [mutant.line for mutant in part.mutants] == lines
    for mutant in part.mutants:
        text = edited(source.encode(), mutant.edits).decode()
        assert text != source
        if path.endswith(".py"):
            compile(text, path, "exec")
        else:
            assert not grammars.parse(text, part.change.language).has_error


@pytest.mark.parametrize(
    ("path", "source", "old", "new"),
    [
        ("a.go", GO, "n / 2", "n / 2 // Rounds down."),
        ("a.ts", TYPESCRIPT, "n: number", "n: Amount"),
        ("a.py", PYTHON, "half(n)", "half(n: int)"),
    ],
)
def test_comments_and_types_are_no_part_and_a_part_can_be_taken_out(path, source, old, new):
    assert parts(path, source, source.replace(old, new)) == []

    after = source.replace("n < 0", "n <= 0")
    (part,) = parts(path, source, after)
    assert part.name.lower() in ("`split`", "`half`")
    assert edited(after.encode(), part.taken_out.edits).decode() == source


def test_a_version_or_a_list_of_exports_is_no_part():
    source = '__version__ = "1"\n__all__ = [\n    "a",\n]\nLIMIT = 5\n'

    assert parts("a.py", source, source.replace('"1"', '"2"').replace('"a"', '"b"')) == []
    assert len(parts("a.py", source, source.replace("5", "6"))) == 1
