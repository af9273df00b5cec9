"""Headless Firefox ESR, driven by Marionette, since playwright drives only its own Firefox."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

NEEDS_FIREFOX = [
    pytest.mark.extended,
    pytest.mark.skipif(
        not (shutil.which("firefox-esr") and shutil.which("pulseaudio")),
        reason="firefox-esr or pulseaudio is not on the PATH",
    ),
]


@contextmanager
def firefox(downloads):
    """A Marionette session in a new profile, which saves downloads in the given folder."""
    from marionette_driver.marionette import Marionette

    preferences = {
        "browser.download.folderList": 2,  # use the folder that browser.download.dir names
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
    }
    with _silent_sound_server() as socket, mock.patch.dict(os.environ, PULSE_SERVER=socket):
        browser = Marionette(
            bin=shutil.which("firefox-esr"),
            headless=True,
            port=0,
            prefs=preferences,
            gecko_log=str(downloads.with_name("firefox.log")),
        )
        try:
            browser.start_session()
            browser.timeout.implicit = 30
            yield browser
        finally:
            browser.cleanup()


@contextmanager
def _silent_sound_server():
    """Firefox plays nothing without a sound card, so start a private, silent PulseAudio."""
    from marionette_driver import Wait

    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        command = [
            *("pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no"),
            *("-L", "module-null-sink norewinds=1"),
            *("-L", f"module-native-protocol-unix socket={socket} auth-anonymous=1"),
        ]
        environment = os.environ | {"HOME": folder, "XDG_RUNTIME_DIR": folder}
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as server:
            try:
                Wait(None, timeout=30).until(lambda _: socket.exists())
                yield f"unix:{socket}"
            finally:
                server.terminate()
