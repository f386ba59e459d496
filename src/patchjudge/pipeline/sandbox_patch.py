"""Converting a patch from the form that Git writes to the form that applies in a sandbox.

Git writes a submodule as a commit and an LFS file as a pointer, but a sandbox has the files themselves. And the paths
of a patch that was made in a subfolder may start there, but in a sandbox they start at the top of the repository.
"""

import re
from contextlib import suppress

from patchjudge import diff
from patchjudge.checkout.contents import Contents, is_plain
from patchjudge.checkout.filters import is_attributes_file
from patchjudge.checkout.repository import CheckoutError
from patchjudge.diff.branch import NotAppliedError, Repository
from patchjudge.pipeline.published_task import with_hidden_parts
from patchjudge.records.base import Blob
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox import clones
from patchjudge.sandbox.choice import uses_official_image

_CHANGES_THE_CHECKOUT = re.compile(rb"^diff --git .*\.gitattributes\"?\r?$|^\+Subproject commit ", re.MULTILINE)
_ATTRIBUTES = "**/.gitattributes"


def task_for_sandbox(task: Task, settings: Settings) -> Task:
    """The task with its own patches, such as the reference, converted."""
    task = with_hidden_parts(task, settings)
    patches = {name: value for name, value in task if isinstance(value, Blob)}
    return task.replace(
        **{name: Blob.of(patch_for_sandbox(task, settings, blob.read())) for name, blob in patches.items()}
    )


def patch_for_sandbox(task: Task, settings: Settings, patch: bytes) -> bytes:
    """A patch that does not apply comes back as it is, for the sandbox to try. Raises CheckoutError."""
    if task.eval_script or not task.repo or diff.parse(patch).state != "patch":
        return patch
    if uses_official_image(task, settings):
        return patch
    may_differ = task.folder or _CHANGES_THE_CHECKOUT.search(patch)
    if not (may_differ or clones.has_added_contents(clones.base_repository(task, settings))):
        return patch
    path, base = clones.locate(task, settings)
    with Repository.open(path) as repository:
        contents = clones.contents(task, settings, repository, base)
        try:
            start = stage_patch(repository, contents, base, patch)
        except NotAppliedError:
            return patch
        return staged_patch_for_sandbox(repository, contents, base) if start == base else repository.patch(start)


def stage_patch(repository: Repository, contents: Contents, base: str, patch: bytes) -> str:
    """Apply a patch to the index, and return what it starts from: the base commit, or the tree of its checkout.

    Raises NotAppliedError.
    """
    try:
        _stage_from_either_folder(repository, base, patch)
    except NotAppliedError:
        if is_plain(repository, repository.entries(base)):
            raise
        checked_out = repository.save_tree(contents.of(base))
        _stage_from_either_folder(repository, checked_out, patch)
        return checked_out
    return base


def staged_patch_for_sandbox(repository: Repository, contents: Contents, base: str) -> bytes:
    """The patch from a checkout of the base to a checkout of what is staged."""
    tree = repository.staged_tree()
    sides = [repository.entries(side) for side in (base, tree)]
    rules = [{path: entry for path, entry in side.items() if is_attributes_file(path)} for side in sides]
    if rules[0] == rules[1] and all(is_plain(repository, side) for side in sides):
        return repository.patch(base)
    trees = [repository.save_tree(contents.of(side)) for side in (base, tree)]
    compare = ("diff-tree", "-r", "-p", "-M", "--binary", "--full-index", "--ignore-submodules=all", *trees, "--")
    # New attributes come last, or `git apply` would convert once more the files that follow them.
    patch = b"".join(repository.git(*compare, f":({magic}){_ATTRIBUTES}") for magic in ("glob,exclude", "glob"))
    if problem := diff.parse(patch).problem:
        raise CheckoutError(
            f"With its submodules and Git LFS files, the change cannot be tested: {problem}. "
            "Commit those first, and give that commit as the base."
        )
    return patch


def _stage_from_either_folder(repository: Repository, base: str, patch: bytes) -> None:
    folder = repository.folder
    if folder and not any(file.path.startswith(f"{folder}/") for file in diff.parse(patch).files):
        with suppress(NotAppliedError):
            return repository.stage_patch(base, patch, folder)
    return repository.stage_patch(base, patch)
