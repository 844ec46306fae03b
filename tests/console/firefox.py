"""Debian's Firefox, which Playwright cannot drive, through its own Marionette protocol."""

import json
import socket
import subprocess

from tests.support.conditions import wait_for

_PREFERENCES = {
    "marionette.port": 0,
    # It looks up no name, so nothing but the tests' own servers can be reached.
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "toolkit.telemetry.enabled": False,
    # Less work: few processes, and few frames of a moving progress bar.
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "extensions.webextensions.remote": False,
    "layout.frame_rate": 10,
    "browser.newtabpage.enabled": False,
}


class Firefox:
    """A tab, with the few methods of Playwright's page that the tests of both browsers use."""

    def __init__(self, program, profile):
        lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in _PREFERENCES.items()]
        (profile / "user.js").write_text("\n".join(lines))
        command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._port_file = profile / "MarionetteActivePort"

    def connect(self):
        port = wait_for(lambda: self._port_file.exists() and self._port_file.read_text(), "Firefox to start", 120)
        with socket.create_connection(("127.0.0.1", int(port)), timeout=120) as connection:
            self._stream = connection.makefile("rwb")
        self._receive()
        self._call("NewSession")
        return self

    def close(self):
        self._process.terminate()
        self._process.wait(60)
        self._stream.close()

    def goto(self, url):
        self._call("Navigate", url=url)

    def evaluate(self, expression):
        return self._call("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def click(self, selector):
        self._call("ElementClick", id=self._find(selector))

    def fill(self, selector, text):
        self._call("ElementClear", id=self._find(selector))
        self._call("ElementSendKeys", id=self._find(selector), text=text)

    def set_input_files(self, selector, path):
        self._call("ElementSendKeys", id=self._find(selector), text=str(path))

    def _find(self, selector):
        (reference,) = self._call("FindElement", using="css selector", value=selector)["value"].values()
        return reference

    def _call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error:
            raise RuntimeError(f"{command}: {error['error']}: {error['message']}")
        return result

    def _receive(self):
        length = b""
        while (digit := self._stream.read(1)).isdigit():
            length += digit
        return json.loads(self._stream.read(int(length)))
