"""Every setting, with its default and its limits. `config.py` loads them.

There is one class for each part of the program, so that a part can ask for only its own. `Settings` joins them all.
"""

from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, JsonValue, field_validator, model_validator

from patchjudge.records.base import Record
from patchjudge.records.model import Api
from patchjudge.records.score import Dimensions

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$")]


class BatchSettings(Record):
    """How a run works through its attempts: how many at a time, where, and how often it tries again."""

    workers: int | None = Field(default=None, ge=1, le=1024, description="Attempts at a time; one per core if unset.")
    attempts: int = Field(default=1, ge=1, le=10_000, description="Attempts per task in `run`.")
    tests: bool = Field(default=True, description="Run the tests. `--no-tests` turns this off.")
    scorers: tuple[str, ...] = Field(default=(), description="Custom scorers, each `module:name` or a file.")
    retries: int = Field(
        default=1, ge=0, description="Further tries in one command after an infrastructure or scorer fault."
    )
    max_tries: int = Field(default=5, ge=1, description="Tries at a stage that keeps failing, over all resumes.")
    cluster: str | None = Field(default=None, description="A Dask scheduler whose workers run agents and tests.")
    keep_checkpoints: bool = Field(default=True, description="Keep an attempt's checkpoints once it is finished.")


class ModelSettings(Record):
    """Time limits, retries, prices and options for calls to a model, the agent's and the judge's alike."""

    model_timeout: float = Field(default=600, gt=0, le=86_400, description="Seconds to wait for one reply.")
    model_retries: int = Field(
        default=4, ge=0, le=100, description="Further tries after a server error or a lost connection."
    )
    model_patience: float = Field(
        default=120, ge=0, le=86_400, description="Seconds of nothing but 429s before the calls stop."
    )
    model_input_price: float | None = Field(
        default=None, ge=0, description="Dollars per million input tokens of the agent's model."
    )
    model_output_price: float | None = Field(
        default=None, ge=0, description="Dollars per million output tokens of the agent's model."
    )
    judge_input_price: float | None = Field(
        default=None, ge=0, description="Dollars per million input tokens of the judge's model."
    )
    judge_output_price: float | None = Field(
        default=None, ge=0, description="Dollars per million output tokens of the judge's model."
    )
    model_cached_price: float | None = Field(
        default=None, ge=0, description="Dollars per million cached input tokens of the agent's model."
    )
    judge_cached_price: float | None = Field(
        default=None, ge=0, description="Dollars per million cached input tokens of the judge's model."
    )
    model_api: Api | None = Field(
        default=None, description="The API of the agent's model. If unset, it follows from the name and the URL."
    )
    judge_api: Api | None = Field(
        default=None, description="The API of the judge's model. If unset, it follows from the name and the URL."
    )
    model_reasoning_effort: Effort | None = Field(
        default=None, description="How hard the agent's model thinks, if it can be told."
    )
    judge_reasoning_effort: Effort | None = Field(
        default=None, description="How hard the judge's model thinks, if it can be told."
    )
    model_extra_body: dict[str, JsonValue] = Field(
        default_factory=dict, description="Merged into each request to the agent's model."
    )
    judge_extra_body: dict[str, JsonValue] = Field(
        default_factory=dict, description="Merged into each request to the judge's model."
    )
    model_headers: dict[HeaderName, HeaderValue] = Field(
        default_factory=dict, description="Sent with each request to the agent's model."
    )
    judge_headers: dict[HeaderName, HeaderValue] = Field(
        default_factory=dict, description="Sent with each request to the judge's model."
    )
    model_stream: bool | None = Field(
        default=None,
        description="Stream replies. If unset, a compatible server streams only once its replies are long.",
    )

    @model_validator(mode="after")
    def _prices_come_in_pairs(self) -> Self:
        for role in ("model", "judge"):
            if (getattr(self, f"{role}_input_price") is None) != (getattr(self, f"{role}_output_price") is None):
                raise ValueError(f"give both {role}_input_price and {role}_output_price, or neither")
            if getattr(self, f"{role}_cached_price") is not None and getattr(self, f"{role}_input_price") is None:
                raise ValueError(f"{role}_cached_price needs {role}_input_price and {role}_output_price")
        return self


class ModelJudgeSettings(ModelSettings):
    """Which model judges, what it is shown and what it may spend."""

    judge_model: str | None = Field(default=None, description="Judge with this model, not the built-in judge.")
    judge_url: str | None = Field(default=None, description="Its base URL, if its name does not tell.")
    judge_samples: int = Field(default=1, ge=1, le=32, description="Judgements per patch; the median counts.")
    judge_concurrency: int = Field(default=32, ge=1, le=1024, description="Judge calls in flight.")
    judge_reference: bool = Field(default=True, description="Show the judge's model the reference patch, if any.")
    judge_temperature: float = Field(default=0.1, ge=0, le=2, description="Sent if the judge's model takes one.")
    judge_window: int = Field(
        default=32_768, ge=2048, description="Tokens that the judge's model can hold, prompt and reply together."
    )
    judge_reply_tokens: int = Field(
        default=4096, ge=64, description="Room for one reply. It grows when a reply is cut off."
    )
    judge_max_cost: float | None = Field(
        default=None, ge=0, description="Dollars that the judge may spend on a run, over all its commands."
    )


class AgentChoice(Record):
    """One of several agents in a run. What it leaves unset comes from the settings of the same names."""

    agent: str | None = None
    agent_name: str | None = Field(default=None, min_length=1)
    model: str | None = None
    model_url: str | None = None
    model_api: Api | None = None
    model_reasoning_effort: Effort | None = None
    model_input_price: float | None = Field(default=None, ge=0)
    model_output_price: float | None = Field(default=None, ge=0)
    model_cached_price: float | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.agent or self.model):
            raise ValueError("give each an `agent` or a `model`")
        ModelSettings(**{name: price for name, price in self if name.endswith("_price")})
        return self


class ReviewSettings(Record):
    """Whether the judge's model also runs each patch to look for faults, and how much it may spend on one."""

    review: bool = Field(default=False, description="Let the judge's model run each patch, and prove its objections.")
    review_max_steps: int = Field(default=12, ge=2, description="Model calls in one review.")
    review_max_tokens: int = Field(default=300_000, ge=1, description="Input and output tokens in one review.")


class AgentSettings(ModelSettings):
    """Which agent works on the tasks, its limits and its checkpoints."""

    model: str | None = Field(default=None, description="Model of the built-in agent, or of an agent program.")
    model_url: str | None = Field(default=None, description="Its base URL, if its name does not tell.")
    agent_command: str | None = Field(default=None, description="A shell command to run as the agent.")
    agent: str | None = Field(
        default=None, description="A named agent or its `.toml` file, `gold`, `none`, or `module:name`."
    )
    agents: tuple[AgentChoice, ...] = Field(
        default=(), description="Several agents for the same tasks, each with its `agent`, `model` and so on."
    )
    agent_name: str | None = Field(default=None, min_length=1, description="The agent's name in records and reports.")
    agent_network: bool = Field(default=False, description="Let the agent's commands reach the network.")
    agent_env: tuple[str, ...] = Field(
        default=(), description="Names of variables to pass to the agent's commands. Their values are never saved."
    )

    gateway_models: tuple[str, ...] = Field(
        default=(), description="Other models that an agent program may call, as names or patterns."
    )
    gateway_tools: tuple[str, ...] = Field(
        default=(), description="Tools that the model's server may run for an agent program, such as `web_search*`."
    )
    gateway_paths: tuple[str, ...] = Field(
        default=(), description="Other paths that an agent program may call, such as `/v1/embeddings`. Not counted."
    )

    agent_prompts: Path | None = Field(default=None, description="A TOML file of prompts for the built-in agent.")
    tool_calls: Literal["auto", "native", "text"] = Field(
        default="auto", description="How the model writes commands. `auto` turns to `text` if the server has no tools."
    )
    temperature: float | None = Field(default=None, ge=0, le=2, description="Sent to the agent's model, if set.")
    reply_tokens: int | None = Field(default=None, ge=1, description="Room for one reply of the agent's model.")
    command_timeout: float = Field(default=300, gt=0, description="Seconds for one command of the built-in agent.")
    output_characters: int = Field(
        default=10_000, ge=200, le=250_000, description="How much of a command's output the model sees."
    )

    max_seconds: float = Field(default=7200, gt=0, description="Seconds for one attempt of any agent, without waits.")
    max_steps: int = Field(default=250, ge=1, description="Model calls in one attempt.")
    max_tokens: int | None = Field(default=None, ge=1, description="Input and output tokens in one attempt.")
    max_cost: float | None = Field(default=None, gt=0, description="Dollars for one attempt.")
    run_max_seconds: float | None = Field(default=None, gt=0, description="The agents' seconds in a run.")
    run_max_steps: int | None = Field(default=None, ge=1, description="The agents' model calls in a run.")
    run_max_tokens: int | None = Field(default=None, ge=1, description="The agents' tokens in a run.")
    run_max_cost: float | None = Field(default=None, gt=0, description="The agents' dollars in a run.")

    checkpoints: bool = Field(
        default=True, description="Save files and services after each step. Otherwise a resume repeats the commands."
    )
    max_checkpoint_mb: float = Field(
        default=512, gt=0, le=2048, description="Changed files in one checkpoint. Past it, the largest are left out."
    )


class SandboxSettings(Record):
    """Which kind of sandbox runs code, and what that code may see and use."""

    sandbox: Literal["auto", "docker", "podman", "native", "none"] = Field(
        default="auto", description="Where code runs. `auto` never picks `none`."
    )
    image: str | None = Field(
        default=None, description="Container image for tasks that name none. It needs bash, git and the test runner."
    )
    registry: str | None = Field(
        default=None, pattern=r"^\w[\w.:/-]*$", description="A mirror to pull Docker Hub's images from, as `host/path`."
    )
    platform: str | None = Field(
        default=None, description="Platform of containers. If unset, `linux/amd64` for published images on ARM."
    )
    keep_free_gb: float = Field(
        default=20, ge=0, description="With less disk than this before a pull, images pulled earlier are removed."
    )
    pass_env: tuple[str, ...] = Field(default=(), description="Names of your variables that sandboxes may see.")
    memory_mb: int = Field(default=8192, ge=64, description="Limit on a sandbox's memory, written files and output.")
    max_processes: int = Field(default=4096, ge=16, description="Limit on a sandbox's processes and threads.")
    max_output_mb: float = Field(default=64, gt=0, description="Output kept from one command.")


class EnvironmentOverride(Record):
    """How to build a repository's environment, where a user knows better than its metadata."""

    python: str | None = Field(default=None, pattern=r"^(3\.\d+|host|/.+)$")
    """A version such as `3.9`, an interpreter's path, or `host` for this machine's own tools and packages."""
    as_of: date | None = None
    packages: tuple[str, ...] = ()
    """Requirements to add. They replace the repository's own on the same package, whatever their date."""
    install: str | None = None
    """The command that installs the repository, without network. Empty for none."""
    setup: tuple[str, ...] = ()
    """Commands to run once on the base commit, with network. What they leave in the tree stays."""
    env: dict[str, str] = Field(default_factory=dict)
    mounts: tuple[Path, ...] = ()
    """More of this machine's folders to show, read-only."""


class EnvironmentSettings(Record):
    """Where repositories come from, and how their native environments are built and cached."""

    clones: Path | None = Field(default=None, description="A folder of local clones, searched before any fetch.")
    cache: Path | None = Field(
        default=None, description="Where base commits and built environments are kept; `~/.cache/patchjudge` if unset."
    )
    build_timeout: float = Field(
        default=1800, gt=0, description="Seconds for one step of a native environment's build."
    )
    overlay: bool = Field(default=True, description="Keep a native sandbox's changes in memory. If off, copy the tree.")
    environments: dict[str, EnvironmentOverride] = Field(
        default_factory=dict, description="Overrides for native environments, by a pattern of `repo` or `instance_id`."
    )


class VerifySettings(Record):
    """How a task's tests are run."""

    test_timeout: float = Field(default=1800, gt=0, description="Seconds for one run of a task's tests.")
    test_network: bool = Field(default=False, description="Let tests, and so the patch's code, reach the network.")
    run_scripts: Path | None = Field(default=None, description="The `run_scripts` folder of SWE-bench Pro's harness.")


class CheckSettings(Record):
    """Which checks follow a pass of the tests, and how long they may take."""

    checks: Literal["none", "quick", "full"] = Field(
        default="quick", description="Executed evidence to gather for patches that pass."
    )
    skip_checks: tuple[Literal["behaviour", "own-tests", "untested-lines", "idle-hunks", "regressions"], ...] = Field(
        default=(), description="Checks to leave out."
    )
    check_seconds: float = Field(
        default=900, gt=0, description="Seconds for one run of the tests in a `quick` check. It is only a guard."
    )
    probes_on_host: bool = Field(
        default=False, description="Run probes under `sandbox=none` too: varied tests and the issue's code, unconfined."
    )


def _default_weights() -> Dimensions:
    return Dimensions(correctness=30, completeness=20, code_quality=20, non_regression_risk=15, merge_readiness=15)


class ScoringSettings(Record):
    """The weights that turn dimensions and findings into a MergeScore."""

    weights: Dimensions = Field(default_factory=_default_weights, description="Each dimension's share of the score.")
    fitted_weights: Path | None = Field(
        default=None, description="A file from `patchjudge fit`, used in place of the built-in judge's own."
    )

    @field_validator("weights")
    @classmethod
    def _are_shares(cls, weights: Dimensions) -> Dimensions:
        shares = [share for _, share in weights]
        if min(shares) < 0 or not 0 < sum(shares) < 1e9:
            raise ValueError("no weight may be negative, and their sum must be above 0 and below 1e9")
        return weights

    @field_validator("fitted_weights")
    @classmethod
    def _made_absolute(cls, path: Path | None) -> Path | None:
        """A run saves its settings, and may be resumed from another directory."""
        return path and path.expanduser().absolute()


class Settings(
    ReviewSettings,
    ScoringSettings,
    ModelJudgeSettings,
    CheckSettings,
    VerifySettings,
    EnvironmentSettings,
    SandboxSettings,
    AgentSettings,
    BatchSettings,
):
    """All the settings under flat names, as a run saves them."""

    # The order of the bases sets the order of the fields, which hashes of saved settings depend on.
    # A default must hash as it does once it has been saved and read back: 1800.0, and not 1800.
    model_config = ConfigDict(validate_default=True)

    def for_each_agent(self) -> list[Self]:
        """The settings of each of `agents`, as if it were the only one. Without `agents`, just these settings."""
        return [self.replace(agents=(), **each.model_dump(exclude_none=True)) for each in self.agents] or [self]
