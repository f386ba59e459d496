import re
import sys
from collections.abc import Iterator
from itertools import islice

from patchjudge.code.change import FileChange
from patchjudge.code.paths import Language
from patchjudge.code.patterns import words
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, once
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule

_MANIFEST = re.compile(r"pyproject\.toml|setup\.(py|cfg)|requirements.*|package\.json|go\.mod")
_IMPORTS = {
    Language.PYTHON: re.compile(r"\s*+(?:import (\w+)|from (\w+)[\w.]* import)"),
    Language.JAVASCRIPT: re.compile(r".{0,300}?(?:\bfrom |\brequire\(|^import )['\"]((?:@[\w.-]+/)?\w[\w.-]*)[/'\"]"),
    Language.GO: re.compile(r"\s*+(?:import )?(?:[\w.]+ )?\"(\w+\.\w+(?:/[\w.-]+){1,2})[\w./-]*\"$"),
}
_IMPORTS[Language.TYPESCRIPT] = _IMPORTS[Language.JAVASCRIPT]
_MOST = 50
_MANIFESTS: dict[Language | None, tuple[str, ...]] = {
    Language.PYTHON: ("pyproject", "setup", "requirements"),
    Language.GO: ("go.mod",),
}
_BUILT_IN = words("""
    assert buffer child_process cluster crypto dns events fs http http2 https module net os path perf_hooks process
    querystring readline stream string_decoder timers tls tty url util v8 vm worker_threads zlib
    distutils imp asyncore asynchat cgi tomllib __builtin__ StringIO cPickle urllib2 urlparse ConfigParser
""")
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "sklearn": "scikit_learn",
    "cv2": "opencv",
    "bs4": "beautifulsoup",
    "pkg_resources": "setuptools",
    "skimage": "scikit_image",
}


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        for number, name in islice(_imports(change), _MOST):
            declared = _declared(subject, change)
            if _is_known(subject, change, name):
                continue
            if declared is None and change.python and subject.brief.reference and name not in subject.brief.known_words:
                # Without the project's manifest, only a name that the task never shows is worth a question.
                yield Hit(change.path, number, f"Check that the project depends on `{name}`.", Severity.MINOR)
            elif declared is not None and _DISTRIBUTIONS.get(name, name).lower().replace("-", "_") not in declared:
                yield Hit(change.path, number, f"`{name}` is imported, but is not among the project's dependencies.")


def _imports(change: FileChange) -> Iterator[tuple[int, str]]:
    """In Python, an import inside a block is how an optional dependency is used."""
    pattern = _IMPORTS.get(change.language) if change.language else None
    if pattern and change.added.mentions("import", "require", ".com/", ".org/"):
        for line in change.added.fresh:
            if (found := pattern.match(line.code)) and not (change.python and line.indent):
                yield line.number, next(filter(None, found.groups()))


def _is_known(subject: PatchContext, change: FileChange, name: str) -> bool:
    built_in = name in _BUILT_IN or (change.python and name in sys.stdlib_module_names)
    return built_in or name in (change.removed.file or change.removed.text) or name.lower() in _own_names(subject)


@once
def _own_names(subject: PatchContext) -> set[str]:
    """The project's folders and modules, and what the patch adds to its manifests."""
    places = [subject.evidence.task.repo, *(change.path.rpartition(".")[0] for change in subject.changes)]
    manifests = [change for change in subject.changes if _MANIFEST.fullmatch(change.path.rpartition("/")[2])]
    return {name.lower() for place in places for name in place.split("/")} | {
        name.lower() for change in manifests for name in re.findall(r"[\w@./-]+", change.added.text)
    }


def _declared(subject: PatchContext, change: FileChange) -> str | None:
    prefixes = _MANIFESTS.get(change.language, ("package.json",))
    texts = [text for path, text in subject.project.items() if path.startswith(prefixes) and _MANIFEST.fullmatch(path)]
    return "\n".join(texts).lower().replace("-", "_") if texts else None


RULE = Rule(
    id="undeclared-dependency",
    why="An import that the project does not declare fails on a clean install.",
    dimension="non_regression_risk",
    severity=Severity.MAJOR,
    check=check,
    fires=Example(
        """
        @ pyproject.toml
         [project]
         dependencies = ["babel"]
        @ shop/cart.py
        +import numpy

         def total(prices):
        -    return sum(prices)
        +    return numpy.sum(prices)
    """,
        needs_files=True,
    ),
    quiet=Example(
        """
        @ pyproject.toml
         [project]
         dependencies = ["numpy>=2"]
        @ shop/cart.py
        +import numpy

         def total(prices):
        -    return sum(prices)
        +    return numpy.sum(prices)
    """,
        needs_files=True,
    ),
)
