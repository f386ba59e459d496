from hypothesis import given
from hypothesis import strategies as st

from patchjudge.sandbox.pipes import OutputReader

MARK = "0123456789abcdef"
ALMOST_MARKS = st.lists(st.sampled_from([b"x", b"000", b"\n", MARK[:-1].encode(), MARK[2:].encode()])).map(b"".join)


@given(noise=ALMOST_MARKS, output=ALMOST_MARKS, step=st.integers(1, 40), cap=st.integers(0, 60))
def test_output_reads_the_same_however_it_is_cut_up(noise, output, step, cap):
    stream, reader = MARK.encode().join([noise, output, b"042 later"]), OutputReader(MARK, cap)
    for start in range(0, len(stream), step):
        if reader.status is None:
            reader.feed(stream[start : start + step])
    done = reader.completed(timed_out=False)
    omitted = max(0, len(output) - cap)
    assert (done.exit_code, done.omitted) == (42, omitted)
    assert done.output == output[: cap // 2] + output[cap // 2 + omitted :]
