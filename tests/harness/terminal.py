"""Runs a command on a pseudo-terminal, as a person would."""

import os
import select
import signal
import subprocess
import termios
import time


class Terminal:
    """A context manager. Leaving it kills the command's process group if it is still there."""

    def __init__(self, command, env, cwd, timeout):
        self.screen = b""
        self._deadline = time.monotonic() + timeout
        self._tty, far_end = os.openpty()
        termios.tcsetwinsize(far_end, (50, 140))
        streams = {"stdin": far_end, "stdout": far_end, "stderr": far_end}
        self.process = subprocess.Popen(["setsid", "--ctty", *command], env=env, cwd=cwd, **streams)
        os.close(far_end)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._tty)

    def type(self, keys):
        os.write(self._tty, keys)

    def wait_until(self, condition):
        """Reads the screen until `condition()` holds. False if the command ends first."""
        while not condition():
            if time.monotonic() > self._deadline:
                raise TimeoutError(f"the command is stuck, showing: {self.screen[-1500:]!r}")
            if not self._read() and self.process.poll() is not None:
                return False
        return True

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() >= end)

    def wait(self):
        """Reads the screen until the command ends, and returns its status."""
        self.wait_until(lambda: False)
        return self.process.returncode

    def _read(self):
        if not select.select([self._tty], [], [], 0.05)[0]:
            return b""
        try:
            data = os.read(self._tty, 65536)
        except OSError:  # nothing holds the other end any more
            time.sleep(0.05)
            return b""
        self.screen += data
        return data
