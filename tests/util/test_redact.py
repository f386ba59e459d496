import base64
import json
import urllib.parse
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchjudge.pipeline.redact import redacted_settings
from patchjudge.records.base import Blob
from patchjudge.records.settings import Settings
from patchjudge.records.verification import Outcome, Results, TouchedFile, Verification
from patchjudge.util.redact import Secrets

VALUE = "q7Zr'w\"9/Lé<&+ x4Kd0PmT2vB8nHs5Yc"
SECRETS = Secrets([("MY_TOKEN", VALUE)])


@pytest.mark.parametrize(
    "encode",
    [
        *(str, repr, ascii, json.dumps, quoteattr, urllib.parse.quote, urllib.parse.quote_plus),
        lambda value: repr(value.encode()),
        lambda value: value.encode().hex(),
        lambda value: base64.urlsafe_b64encode(value.encode()).decode(),
    ],
)
def test_a_value_is_hidden_in_any_common_spelling(encode):
    assert SECRETS.hide(f"got {encode(VALUE)}.").strip("got b'\".") == "***"


@given(st.binary(max_size=60), st.binary(max_size=5))
def test_a_value_inside_longer_base64_cannot_be_decoded(before, after):
    hidden = SECRETS.hide(base64.b64encode(before + VALUE.encode() + after).decode())
    assert len(hidden) <= (len(before) + len(after)) * 4 // 3 + 10


@given(st.integers(4, 30), st.integers(4, 30))
def test_the_ends_of_a_shortened_value_are_hidden(head, tail):
    assert SECRETS.hide(f"assert '{VALUE[:head]}...{VALUE[-tail:]}' == 1") == "assert '***...***' == 1"


def test_a_long_piece_is_hidden_anywhere():
    assert SECRETS.hide(f"- {VALUE[5:25]}\n") == "- ***\n"


def test_each_line_of_a_value_and_the_password_of_a_url_are_hidden():
    secrets = Secrets([("PEM", "first-line-1\nsecond-line-2"), ("DB", "postgres://me:p%40ssword@db/main")])
    assert secrets.hide("E  first-line-1\r\nE  second-line-2 p@ssword postgres") == "E  ***\r\nE  *** *** postgres"


def test_a_short_value_is_hidden_only_as_a_word_and_only_if_it_may_be_a_secret():
    secrets = Secrets([("PIN", "4821"), ("CI", "true"), ("TZ", "UTC"), ("USE_AUTH", "true"), ("STAGE", "test")])
    assert secrets.hide("pin 4821, line 148210, true UTC test") == "pin ***, line 148210, true UTC test"


def test_a_patch_loses_credentials_and_keeps_settings():
    secrets = Secrets([("TZ", "America/New_York"), ("GIT_AUTHOR_NAME", "Robot1"), ("A_KEY", "abc123def")]).credentials()
    patch = b" abc123def\n+America/New_York Robot1 abc123def\n"
    assert secrets.hide_in_patch(patch) == b" abc123def\n+America/New_York Robot1 ***\n"


def test_sealed_test_names_come_back_and_the_records_own_words_stay():
    secrets = Secrets([("MY_TOKEN", VALUE), ("EXPECTED", "passed")])
    names = [f"t[{VALUE}]", f"t[{VALUE[:9]}...]", f"t[{VALUE.encode().hex()}]", "t[passed]"]
    control = Verification(outcome=Outcome.PASSED, results=Results(statuses=dict.fromkeys(names, "passed")))
    saved = secrets.seal(control).model_dump_json()
    assert "q7Zr" not in saved
    assert secrets.unseal(Verification.model_validate_json(saved)) == control


def test_a_source_file_keeps_its_lines_and_agrees_with_the_patch():
    secrets = Secrets([("A_KEY", "line-one-1\nline-two-2"), ("B_KEY", "in-the-patch")])
    file = TouchedFile(path="a", before=None, after=Blob.of("line-one-1\nline-two-2\nin-the-patch"))
    masked = secrets.mask_files(Verification(outcome=Outcome.PASSED, files=(file,)), b"+in-the-patch")
    assert [line[:2] for line in masked.files[0].after.text().splitlines()] == ["_x", "_x", "in"]


def test_an_archive_gets_its_values_back_in_every_spelling():
    data = f"{VALUE} {json.dumps(VALUE)}".encode() + base64.b64encode(VALUE.encode())
    masked = SECRETS.mask(data)
    assert (len(masked), b"q7Zr" in masked, SECRETS.unmask(masked)) == (len(data), False, data)


def test_a_secret_in_an_environments_table_is_not_saved():
    settings = Settings(environments={"*": {"env": {"TZ": "UTC", "DB_PASSWORD": "swordfish"}}})
    assert redacted_settings(settings)["environments"]["*"].env == {"TZ": "UTC", "DB_PASSWORD": "***"}
