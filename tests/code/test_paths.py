import pytest

from patchjudge.code.paths import Language, Role, is_runner_hook, language, role, shadows_runner

KEPT = {
    Role.SOURCE: "shop/cart.py shop/test/client.py src/_pytest/debugging.py shop/views/debug.py lib/history.rb",
    Role.TEST: "tests/models.py shop/tests/a.txt testing/a.py conftest.py a/b_test.go a/b.spec.ts src/test/java/A.java",
    Role.DOCS: "README.md docs/conf.py docs/ref/a.txt CHANGES changelog/12.bugfix.rst AUTHORS .mailmap",
    Role.CONFIG: "setup.py tox.ini .github/workflows/ci.yml Dockerfile requirements-dev.txt web/package.json go.mod",
    Role.GENERATED: "uv.lock go.sum web/app.min.js shop/_vendor/six.py",
}


@pytest.mark.parametrize(("wanted", "path"), [(key, path) for key, paths in KEPT.items() for path in paths.split()])
def test_a_path_has_its_role_whether_or_not_the_file_is_new(wanted, path):
    assert role(path) is role(path, new=True) is wanted


@pytest.mark.parametrize(
    "path", ["reproduce.py", "debug_cart.py", "FIX_SUMMARY.md", "plot.png", "shop/cart.py.orig", "test_project/urls.py"]
)
def test_only_a_new_file_can_be_scratch(path):
    assert role(path, new=True) is Role.SCRATCH
    assert role(path) is not Role.SCRATCH


def test_the_language_comes_from_the_last_suffix():
    found = [language(path) for path in ("a.pyi", "a.d.ts", "A.JAVA", "a.py.orig", "go")]
    assert found == [Language.PYTHON, Language.TYPESCRIPT, Language.JAVA, None, None]


def test_files_that_a_test_run_loads_unasked_are_known():
    assert all(map(is_runner_hook, ["a/conftest.py", "sitecustomize.py", "tox.ini", "web/jest.config.js"]))
    assert all(map(shadows_runner, ["pytest.py", "src/unittest/__init__.py", "tests/doctest.py"]))
    assert not any(is_runner_hook(path) or shadows_runner(path) for path in ["shop/pytest.py", "src/py.py", "setup.py"])
