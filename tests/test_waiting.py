"""What a long wait for compiles says. The clock and the timer are made up."""

import io
import sys
import types

import pytest

from tritonops.runtime import waiting


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def wait(monkeypatch):
    """Lets time pass, then waits for a compile."""
    clock, timers, waits = types.SimpleNamespace(now=0), [], waiting.Waits()

    class Timer:
        def __init__(self, seconds, function, arguments):
            self.due, self.ring = clock.now + seconds, lambda: function(*arguments)

        def start(self):
            timers.append(self)

        def cancel(self):
            timers.remove(self)

    monkeypatch.setattr(waiting, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(waiting, "threading", types.SimpleNamespace(Timer=Timer))

    def wait(what, idle, seconds):
        clock.now += idle
        with waits.compiling(what):
            clock.now += seconds
            for timer in timers:
                if timer.due <= clock.now:
                    timer.ring()

    return wait


@pytest.mark.parametrize(
    ("waits", "told"),
    [
        ([(0, 1.9)], []),
        ([(0, 2.1)], [0]),
        ([(0.1, 0.6)] * 10, [3]),
        ([(5, 0.6)] * 10, []),
        ([(0, 3), (0, 3), (60, 1), (0, 3)], [0, 3]),
        ([(0, 0.01)] * 1000, []),
    ],
    ids=["short", "long", "close together", "far apart", "two stretches", "found on disk"],
)
def test_each_stretch_of_over_two_seconds_is_explained_once(wait, monkeypatch, waits, told):
    monkeypatch.setattr(sys, "stderr", Terminal())
    for number, (idle, seconds) in enumerate(waits):
        wait(f"kernel{number}", idle, seconds)
    assert [line.split()[2] for line in sys.stderr.getvalue().splitlines()] == [f"kernel{n}" for n in told]


def test_only_a_terminal_is_told(wait, monkeypatch, capsys):
    wait("a kernel", 0, 10)
    closed = io.StringIO()
    closed.close()
    for stream in (None, closed):
        monkeypatch.setattr(sys, "stderr", stream)
        wait("a kernel", 0, 10)
    assert capsys.readouterr() == ("", "")
