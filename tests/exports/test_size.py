"""Exports of a long session: memory, progress, and being interrupted."""

import os
import signal
import subprocess

import pytest

from harness.terminal import Terminal


def line(watch, *words):
    return [watch.observer, "export", "--store", watch.store, *words]


@pytest.mark.slow
@pytest.mark.parametrize("format", ["jsonl", "html", "markdown", "ocsf", "otlp", "perfetto"])
def test_memory_does_not_grow_with_the_effects(vast, format):
    process = subprocess.Popen(line(vast, "--format", format), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    # Keeping even a hundred bytes an effect would exceed this.
    assert usage.ru_maxrss < 96 * 1024


@pytest.mark.slow
def test_it_shows_progress_and_a_kill_leaves_the_old_file(vast, tmp_path):
    (tmp_path / "out").write_text("before")
    command = line(vast, "--format", "ocsf", "-o", "out")
    with Terminal(command, vast.box.env, tmp_path, 120) as terminal:
        assert terminal.wait_until(
            lambda: b"exporting" in terminal.screen and b" 6" in terminal.screen
        )
        terminal.process.send_signal(signal.SIGKILL)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["before"]
