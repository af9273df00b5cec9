"""Headless Chromium on one local file, driven over its DevTools pipe."""

import base64
import itertools
import json
import os
import subprocess
import tempfile
from contextlib import contextmanager

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
    *("--autoplay-policy=no-user-gesture-required", "--mute-audio", "--hide-scrollbars"),
]


class Tab:
    def __init__(self, process):
        self.process, self.events, self.session, self.unread = process, [], {}, b""
        self.numbers = itertools.count(1)
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        message = {"id": next(self.numbers), "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self._read()).get("id") != message["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, width, scheme="light"):
        theme = {"name": "prefers-color-scheme", "value": scheme}
        self.send("Emulation.setEmulatedMedia", features=[theme])
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        self.send("Page.navigate", url=path.absolute().as_uri())
        self.evaluate(
            "document.readyState == 'complete' || new Promise(go => addEventListener('load', go))"
        )

    def evaluate(self, expression):
        options = {"awaitPromise": True, "returnByValue": True}
        outcome = self.send("Runtime.evaluate", expression=expression, **options)
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")

    def screenshot(self, path, height=None):
        """Of the whole page, unless a height is given."""
        width, whole = self.evaluate("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height or whole, "scale": 1}
        shot = self.send("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(shot["data"]))

    def print_to_a4(self, path):
        printed = self.send("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)
        path.write_bytes(base64.b64decode(printed["data"]))

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def _read(self):
        while b"\0" not in self.unread:
            chunk = self.process.stdout.read1(2**20)
            assert chunk, "Chromium has stopped"
            self.unread += chunk
        text, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(text))
        return self.events[-1]


@contextmanager
def chromium():
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # it will not start otherwise
    launch = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "chromium"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        arguments = [*launch, *FLAGS, *as_root, f"--user-data-dir={profile}"]
        with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Tab(process)
            finally:
                process.terminate()
