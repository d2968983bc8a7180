import io
import re
import sys
from types import SimpleNamespace

import pytest

import fastcart as fc
from fastcart.learners.tabular import lanes
from fastcart.utils import progress

WORK = {
    "train": (lambda **options: fc.train("classic-q", seed=0, **options), 600, "episodes"),
    "sweep": (lambda **options: fc.sweep("classic-q", 3, workers=1, **options), 3, "runs"),
    "evaluate": (lambda **options: fc.Agent([[0, 1]], [[]] * 4).evaluate(900, **options), 900, "episodes"),
}


class FakeTerminal(io.StringIO):
    is_terminal = True

    def isatty(self):
        return self.is_terminal


@pytest.fixture(autouse=True)
def _disable_delays(monkeypatch):
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "REDRAW_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(lanes, "ITERATIONS_PER_CALL", 2000)
    monkeypatch.setenv("TERM", "xterm")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


def capture_stderr(work, monkeypatch, is_terminal=True, **options):
    stream = FakeTerminal()
    stream.is_terminal = is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    work(**options)
    return stream.getvalue()


@pytest.fixture
def notebook(monkeypatch):
    """The bundles that a fake IPython kernel has displayed in one output."""
    shown = []

    def display(bundle, *, raw, display_id):
        assert raw and display_id and not shown
        shown.append(bundle)
        return SimpleNamespace(update=lambda bundle, raw: shown.append(bundle))

    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1), display=SimpleNamespace(display=display))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    return shown


@pytest.mark.parametrize(("work", "total", "unit"), WORK.values(), ids=WORK)
def test_a_terminal_gets_a_bar_that_counts_up(work, total, unit, monkeypatch, capsys):
    text = re.sub(r"\x1b\[[0-9;]*m", "", capture_stderr(work, monkeypatch))
    counts = [int(done) for done in re.findall(rf"(\d+)/{total} {unit}", text)]
    assert counts == sorted(counts)
    assert counts[-1] == total
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(("work", "total", "unit"), WORK.values(), ids=WORK)
def test_a_notebook_gets_one_output_that_is_updated_and_then_cleared(work, total, unit, notebook, monkeypatch):
    assert capture_stderr(work, monkeypatch) == ""
    assert notebook[-2]["text/plain"] == f"{total} of {total} {unit}"
    assert f'<progress value="{total}" max="{total}">' in notebook[-2]["text/html"]
    assert notebook[-1] == {"text/plain": ""}


@pytest.mark.parametrize(
    ("is_terminal", "requested", "shown"), [(False, None, False), (False, True, True), (True, False, False)]
)
def test_a_log_gets_no_bar_unless_asked(is_terminal, requested, shown, monkeypatch):
    assert bool(capture_stderr(WORK["train"][0], monkeypatch, is_terminal, progress=requested)) == shown


def test_short_work_gets_no_bar(monkeypatch):
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 3600)
    assert capture_stderr(WORK["train"][0], monkeypatch, progress=True) == ""


def test_an_interrupt_restores_the_cursor(monkeypatch):
    def raise_interrupt():
        with pytest.raises(KeyboardInterrupt), progress.Progress(9, "runs", None) as bar:
            bar.update(1)
            raise KeyboardInterrupt

    text = capture_stderr(raise_interrupt, monkeypatch)
    assert text.rindex("\x1b[?25h") > text.rindex("\x1b[?25l")
