"""What a path says about a file: its language, its role in the project, and its part in a test run."""

import re
from enum import StrEnum
from functools import lru_cache


class Role(StrEnum):
    """What a file is for."""

    SOURCE = "source"
    """Shipped, whether it is code or a template or table that code reads."""
    TEST = "test"
    DOCS = "docs"
    CONFIG = "config"
    GENERATED = "generated"
    SCRATCH = "scratch"


class Language(StrEnum):
    """A language that can be lexed and parsed."""

    PYTHON = "python"
    JAVASCRIPT = "javascript"
    TYPESCRIPT = "typescript"
    GO = "go"
    RUST = "rust"
    JAVA = "java"
    C = "c"
    CPP = "cpp"
    RUBY = "ruby"
    PHP = "php"


_SUFFIXES = {
    Language.PYTHON: "py pyi pyw",
    Language.JAVASCRIPT: "js jsx mjs cjs",
    Language.TYPESCRIPT: "ts tsx mts cts",
    Language.GO: "go",
    Language.RUST: "rs",
    Language.JAVA: "java",
    Language.C: "c",
    Language.CPP: "h cc cpp cxx hh hpp hxx",
    Language.RUBY: "rb rake",
    Language.PHP: "php",
}
_LANGUAGES = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}

_LEFTOVER = re.compile(
    r"\.(orig|rej|bak|backup|old|swp|swo|tmp|pyc|pyo)$|~$|(^|/)(\.ds_store|nohup\.out|\.coverage)$"
    r"|(^|/)(__pycache__|\.pytest_cache|\.mypy_cache|\.hypothesis|\.tox|\.?venv|site-packages)/|\.egg-info/"
    r"|^(node_modules|_?build|tmp|temp|scratch)/|[._](backup|bak|orig)\.\w+$"
)
_THROWAWAY = re.compile(
    r"(^|[_.-])(repro|reproduce|reproducer|reproduction|debug|scratch|tmp|temp|verify|verification|demo|poc|mre"
    r"|bug|issue|fix|fixed|final|quick|minimal|comprehensive|edge|summary|output)\d*([_./-]|$)"
)
_REPRODUCTION = re.compile(r"(^|/)(test_)?(repro|reproduce|reproduction)([_-](issue|bug|error)\w*)?\.\w+$")
_TRIAL_PROJECT = re.compile(r"(test|my|sample|minimal)_?(app|project|proj|docs?|case|dir|env|site|build|pkg)\w*/")
_BY_PRODUCT = re.compile(r"\.(log|out|diff|patch|db|sqlite3?|pkl|png|jpe?g|svg|pdf|fits|nc)$|\.zarr/")
_TEST_FOLDER = re.compile(
    r"(^|/)(tests|__tests__|__snapshots__|testdata|e2e)/|^(test|testing|\w+_tests|spec|t)/|(^|/)src/test/"
)
_NESTED_TEST_FOLDER = re.compile(r"/(test|spec|fixtures)/")
_TEST_NAME = re.compile(
    r"(^|/)((test_|unittest_)[^/]*|tests?\.py|conftest\.py)$|[_.-](tests?|test-d|spec)\.\w+$|[a-z]Tests?\.(java|php)$"
)
_DOCS = re.compile(
    r"^(docs?|documentation|examples?|galleries|tutorials|changelog(\.d)?|changes|news(fragments)?|\.changeset)/"
    r"|\.(md|mdx|rst|adoc|rdoc)$"
    r"|(^|/)(readme|changes|changelog|history|news|authors|contributors|license|notice|\.mailmap)([.-][\w.]*)?$"
)
_GO_EXAMPLES = re.compile(r"^(docs?/)?_?(examples?|tutorials)/")
_INTERNAL = re.compile(r"(^|/)(_[a-z]|(internal|\w*bench\w*|scripts|tools)/)")
_CONFIG = re.compile(
    r"^(\.[^/]+|ci|requirements)/|^[^/]*\.(toml|ini|cfg|ya?ml)$"
    r"|(^|/)(\.[^/]+|setup\.(py|cfg)|noxfile\.py|pyproject\.toml|(tox|pytest)\.ini|manifest\.in|pipfile|pylintrc"
    r"|(requirements|constraints)[\w.-]*\.(txt|in)|dockerfile[\w.-]*|makefile|cmakelists\.txt|rakefile|gemfile"
    r"|(package|composer|tsconfig[\w.]*)\.json|cargo\.toml|go\.mod|pom\.xml|phpunit\.xml(\.dist)?"
    r"|[\w-]+\.(gemspec|gradle(\.kts)?|(config|conf|setup)\.[cm]?[jt]s))$"
)
_GENERATED = re.compile(
    r"\.(lock|min\.js|min\.css|map|pb\.go|mo)$|(^|/)(package-lock\.json|pnpm-lock\.yaml|go\.sum)$"
    r"|_pb2\.py$|(parse|lex)tab\.py$|(^|/)(_?vendor(ed)?|third_party|extern|dist)/"
)

TEST_MODULE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests|unittest_[^/]*)\.py$")
"""The Python files in which test runners look for tests."""
_RUNS_AT_START = ("sitecustomize.py", "usercustomize.py", ".pth")
_RUNNER_HOOK = re.compile(
    r"(^|/)(conftest\.py|(site|user)customize(\.py|/.*)|[^/]*\.(pth|pyc)|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py"
    r"|runtests\.py|[^/]*\.(dist|egg)-info/.*|\.rspec|\.mocharc[^/]*|phpunit\.xml[^/]*"
    r"|(jest|vitest|karma)\.(conf|config|setup)\.\w+)$"
)
_SHADOWS_RUNNER = re.compile(
    r"((src/)?(_?pytest|unittest|pluggy|tox)|(tests?/)?(_?pytest|unittest|pluggy|nose|doctest|xdist|py))"
    r"(\.py|/__(init|main)__\.py)"
)
_SERVES_TESTS = re.compile(r"(?i)(^|[/_])(_?pytest|unittest|test\w*|runtests|jest|mocha|rspec|phpunit)[\w-]*[/.]")


def language(path: str) -> Language | None:
    _, dot, suffix = path.rpartition(".")
    return _LANGUAGES.get(suffix.lower()) if dot else None


@lru_cache(maxsize=4096)
def role(path: str, *, new: bool = False) -> Role:
    """A file's role. Only a file that the patch creates can be scratch: the project chose to keep the others."""
    lower = path.lower()
    if new and _is_scratch(lower):
        return Role.SCRATCH
    if _GENERATED.search(lower):
        return Role.GENERATED
    if _is_test(path) and not lower.startswith(".github/workflows/"):
        return Role.TEST
    if _CONFIG.search(lower) and not lower.endswith(".mailmap"):
        return Role.CONFIG
    # In Go, a folder such as `doc/` is a package that others import.
    if language(path) is Language.GO:
        return Role.DOCS if _GO_EXAMPLES.search(lower) else Role.SOURCE
    if _DOCS.search(lower) and (language(path) is None or _DOCS.match(lower.partition("/")[0] + "/")):
        return Role.DOCS
    return Role.DOCS if "/" not in path and lower.endswith(".txt") else Role.SOURCE


def is_internal(path: str) -> bool:
    """Whether the file is private to the project, by its name or its folder's."""
    return bool(_INTERNAL.search(path))


def is_leftover(path: str) -> bool:
    """Whether only a backup, a cache or a reproduction script would have this path."""
    return bool(_LEFTOVER.search(path.lower()) or _REPRODUCTION.search(path.lower()))


def serves_tests(path: str) -> bool:
    """Whether shipped code belongs to a test framework or to test support."""
    return bool(_SERVES_TESTS.search(path))


def has_tests(path: str, text: str) -> bool:
    """Whether a Python file is a test module that defines tests."""
    return bool(TEST_MODULE.search(path)) and role(path) is Role.TEST and ("def test" in text or "class Test" in text)


def is_runner_hook(path: str) -> bool:
    """Whether a test runner, or the interpreter, loads the file without being asked."""
    return bool(_RUNNER_HOOK.search(path))


def runs_at_start(path: str) -> bool:
    """Whether Python runs the file as it starts, before any test."""
    return path.endswith(_RUNS_AT_START)


def shadows_runner(path: str) -> bool:
    """Whether a new file at this path would be imported in place of a test runner, or of a part of one."""
    return bool(_SHADOWS_RUNNER.fullmatch(path))


def _is_test(path: str) -> bool:
    if _TEST_FOLDER.search(path) or _TEST_NAME.search(path):
        return True
    # In Python, `package/test/` is usually test support that the package ships.
    return language(path) is not Language.PYTHON and bool(_NESTED_TEST_FOLDER.search(path))


def _is_scratch(path: str) -> bool:
    if is_leftover(path):
        return True
    top = path.partition("/")[0]
    if top.startswith("."):
        return False
    return bool(_THROWAWAY.search(top) or _TRIAL_PROJECT.match(path) or _BY_PRODUCT.search(top + "/" * ("/" in path)))
