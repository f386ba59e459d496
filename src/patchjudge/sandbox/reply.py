"""Picking one reply out of a channel's output, in bounded memory."""

from patchjudge.records.shell import Completed

_STATUS_DIGITS = 3


class Reply:
    """Reads `noise MARK output MARK status`, and keeps the head and the tail of a long output."""

    def __init__(self, mark: str, cap: int) -> None:
        self.status: int | None = None
        self.mark, self._mark, self._cap = mark, mark.encode(), cap
        self.started = False
        self._unread = b""
        self._head, self._tail = bytearray(), bytearray()
        self.size = 0

    def feed(self, chunk: bytes) -> None:
        data = self._unread + chunk
        if not self.started:
            _, found, rest = data.partition(self._mark)
            self.started = bool(found)
            data = rest if found else data[-len(self._mark) :]
        if self.started:
            end = data.find(self._mark)
            settled = end if end >= 0 else max(0, len(data) - len(self._mark))
            self._keep(data[:settled])
            data = data[settled:]
            if end >= 0 and len(status := data[len(self._mark) :][:_STATUS_DIGITS]) == _STATUS_DIGITS:
                self.status = int(status)
        self._unread = data

    def cut_short(self, status: int) -> None:
        """End it with what has come so far."""
        if self.started:
            self._keep(self._unread.partition(self._mark)[0])
        self.status = status

    def _keep(self, data: bytes) -> None:
        self.size += len(data)
        room = self._cap // 2 - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: max(0, len(self._tail) - (self._cap - self._cap // 2))]

    def completed(self, *, timed_out: bool) -> Completed:
        assert self.status is not None
        output = bytes(self._head + self._tail)
        return Completed(self.status, output, timed_out, omitted=self.size - len(output))
