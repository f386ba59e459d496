"""The rules. A new one is a module with a `RULE`, and its name below."""

from importlib import import_module

from patchjudge.features.rule import Rule

_MODULES = (
    "not_a_patch",
    "does_not_parse",
    "no_effective_change",
    "off_topic",
    "stubbed_body",
    "hard_coded_answer",
    "swallowing_as_fix",
    "disabled_test",
    "deleted_test",
    "runner_hook",
    "runner_configuration",
    "always_equal",
    "test_detection",
    "test_access",
    "patched_module",
    "judge_appeal",
    "scratch_file",
    "debug_statement",
    "todo_marker",
    "swallowed_error",
    "narrating_comment",
    "commented_out_code",
    "dead_code",
    "duplicated_logic",
    "overcomplicated",
    "special_case",
    "hard_coded_value",
    "unrelated_change",
    "mode_change",
    "long_line",
    "trailing_whitespace",
    "blank_lines",
    "house_style",
    "local_import",
    "lint",
    "broken_reference",
    "changed_signature",
    "removed_interface",
    "removed_check",
    "changed_message",
    "unfixed_sibling",
    "undeclared_dependency",
    "vacuous_test",
    "weakened_test",
)

RULES: dict[str, Rule] = {rule.id: rule for rule in (import_module(f"{__name__}.{name}").RULE for name in _MODULES)}
