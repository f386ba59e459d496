"""Real Firefox, driven over WebDriver BiDi, which it speaks with no driver program."""

import json
import re
import subprocess
from contextlib import contextmanager
from itertools import count

from support.browser import program_named

PREFERENCES = {
    "focusmanager.testmode": True,  # A headless window has no focus otherwise.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
WAIT_FOR = """async (selector, text) => {
  for (const end = Date.now() + 60000; Date.now() < end; await new Promise((done) => setTimeout(done, 50))) {
    const found = [...document.querySelectorAll(selector)].find((each) => each.textContent.includes(text));
    if (found?.checkVisibility()) return found;
  }
  throw new Error(`no ${selector} shows ${text}`);
}"""


class Firefox:
    """One tab. `complaints` holds what its page logged or raised, and what it asked for besides itself."""

    def __init__(self, socket):
        self._socket, self._ids, self.complaints = socket, count(), []
        self.send("session.new", capabilities={})
        self.tab = self.send("browsingContext.create", type="tab")["context"]  # The first tab never gets the focus.
        self.send("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"], contexts=[self.tab])

    def send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(timeout=180)))["type"] == "event":
            url = message["params"].get("request", {}).get("url", "")
            if not url.startswith(("file:", "data:")):
                self.complaints.append(url or message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def call(self, function, *texts):
        arguments = [{"type": "string", "value": text} for text in texts]
        target = {"context": self.tab}
        done = self.send(
            "script.callFunction", functionDeclaration=function, arguments=arguments, target=target, awaitPromise=True
        )
        assert done["type"] == "success", (done["exceptionDetails"]["text"], self.complaints)
        return done["result"]

    def open(self, url):
        self.send("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def wait_for(self, selector, text=""):
        return self.call(WAIT_FOR, selector, text)

    def click(self, selector, text=""):
        """With the mouse, as a reader does."""
        element = {"sharedId": self.wait_for(selector, text)["sharedId"]}
        self.call(
            f"async (...given) => (await ({WAIT_FOR})(...given)).scrollIntoView({{block: 'center'}})", selector, text
        )
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": {"type": "element", "element": element}}
        self._act("pointer", move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0})

    def press(self, key):
        self._act("key", {"type": "keyDown", "value": key}, {"type": "keyUp", "value": key})

    def _act(self, kind, *actions):
        self.send("input.performActions", context=self.tab, actions=[{"type": kind, "id": kind, "actions": actions}])


@contextmanager
def firefox(profile):
    from websockets.sync.client import connect

    program = program_named("firefox-esr", "firefox")
    profile.mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0", "about:blank"]
    output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={"HOME": str(profile)}, **output) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None, max_size=None, open_timeout=180) as socket:
                browser = Firefox(socket)
                yield browser
                assert browser.complaints == []
        finally:
            process.terminate()
