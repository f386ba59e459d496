"""SWE-bench-Live, in Python and in other languages. Each row has its own commands."""

from patchjudge.tasks.sets.common import Columns, DataSet, Missing, Testing, decoded, lines, required

NAME = "SWE-bench-Live"
ALIASES = {"swe-bench-live": DataSet("SWE-bench-Live/SWE-bench-Live")}


def recognises(columns: Columns) -> bool:
    return "test_cmds" in columns or columns.keys() >= {"all_hints_text", "commit_urls"}


def standardise(columns: Columns) -> Columns:
    """Its `log_parser` is not one of swebench's."""
    return {} if columns.get("eval_script") else {"log_parser": None}


def testing(columns: Columns) -> Testing:
    usual = f"starryzhang/sweb.eval.x86_64.{columns['instance_id'].replace('__', '_1776_').lower()}"
    image = columns.get("docker_image") or columns.get("image_name") or usual
    if "sweb.eval.win." in image:
        raise Missing("its image is a Windows container")
    tests = lines(decoded(required(columns, "test_cmds")))
    harness = {"workdir": "/testbed", "listed_may_be_absent": True}
    build, show = (lines(decoded(columns.get(name))) for name in ("rebuild_cmds", "print_cmds"))
    if build or show:
        return Testing(image, tests if "pytest" in tests else None, harness | {"script": lines([build, tests, show])})
    return Testing(image, tests, harness)
