"""How a published task set runs its tests, where that is not SWE-bench's way."""

from typing import Literal

from patchjudge.records.base import Blob, Record

REWARD = "reward"
"""The only target test of a task whose verifier gives a reward."""
TESTS_FOLDER, SOLUTION_FOLDER, RESULTS_FOLDER = "/tests", "/solution", "/logs/verifier"
"""Where a container gets a harness's files, and where its script leaves results. These are Harbor's places."""
ARTIFACTS_FOLDER = "/logs/artifacts"
"""What Harbor carries from the agent's container to the verifier's."""
TO_START = 'cd "${PATCHJUDGE_START:-.}"\n'
"""Goes from the repository to the folder where the harness starts its commands, which is nearly always the same."""


class Harness(Record):
    """What a task of a published set needs beyond its `test_command`, which it has only if it can run with no image."""

    name: str
    """The set's name, for messages."""
    missing: str = ""
    """What the row lacks, if it cannot be tested anywhere."""
    listed_may_be_absent: bool = False
    """A test of `PASS_TO_PASS` that the reference does not report is no target."""
    bug_branch: bool = False
    """The base is the tip of a branch that put a bug in, and perhaps then deleted the tests that show it."""

    # In a container.
    workdir: str | None = None
    """Where the image holds the repository. Empty for the image's `WORKDIR`, and None if it is to be copied in."""
    build_context: Blob | None = None
    """A tar archive with the Dockerfile of an image that cannot be pulled."""
    prepare: str = ""
    """Shell lines that turn the image into the starting state, once."""
    activate: str = ""
    """Shell lines that set the variables of every command."""
    prints_test_patch: str = ""
    """A command that prints the hidden tests as a patch, in place of `test_patch`."""
    script: str | None = None
    """Runs the tests, in place of `test_command`."""
    results: Literal["reports", "parsed", "reward"] = "reports"
    """What the script leaves: its runner's usual reports and log, SWE-bench Pro's list of tests, or a reward."""
    tests: Blob | None = None
    """A tar archive of the files that the script needs in `TESTS_FOLDER`."""
    solution: Blob | None = None
    """A tar archive of the files that `solve` needs in `SOLUTION_FOLDER`."""
    solve: str = ""
    """Shell lines that make the reference's change, for a task that has no reference patch."""

    # In a native environment.
    python: str | None = None
    packages: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    """Those of the project's extras to install, if it has them, beside the one for its tests."""
    without_submodules: bool = False
    """The set's images have none, so they are not fetched."""


def is_full_reward(rewards: object) -> bool:
    """Of several rewards, that named `reward` counts, or else all do. Raises ValueError for text that is no number."""
    if isinstance(rewards, dict):
        return bool(rewards) and all(map(is_full_reward, [rewards[REWARD]] if REWARD in rewards else rewards.values()))
    number = float(rewards) if isinstance(rewards, str) else rewards
    return isinstance(number, int | float) and number >= 1
