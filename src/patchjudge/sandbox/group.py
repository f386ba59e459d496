"""The open sandboxes of one run, so that stopping it closes those and no others."""

import threading

from patchjudge.sandbox.protocol import Sandbox


class SandboxGroup:
    """Give it to `environment_for`. Every sandbox of that environment is in the group for as long as it is open."""

    def __init__(self) -> None:
        self._open: set[Sandbox] = set()

    def add(self, sandbox: Sandbox) -> None:
        self._open.add(sandbox)

    def discard(self, sandbox: Sandbox) -> None:
        self._open.discard(sandbox)

    def close_all(self) -> None:
        """Close the sandboxes that are open now, all at once. Any thread may call this."""
        closers = [threading.Thread(target=sandbox.close) for sandbox in self._open.copy()]
        for closer in closers:
            closer.start()
        for closer in closers:
            closer.join()
