"""A progress bar for the terminal or a notebook, which appears only after a delay."""

import contextlib
import sys
import time
from collections.abc import Callable

lazy from rich import console, progress

DISPLAY_DELAY_SECONDS = 0.5
REDRAW_INTERVAL_SECONDS = 0.1

type Draw = Callable[[int], None]


class Progress(contextlib.ExitStack):
    """Counts `total` of `unit`. If `show` is None, it shows only in a terminal or a notebook."""

    def __init__(self, total: int, unit: str, show: bool | None) -> None:
        super().__init__()
        self.total, self.unit, self.show = total, unit, show
        self._next_draw_time = time.monotonic() + DISPLAY_DELAY_SECONDS
        self._draw: Draw | None = None

    def update(self, completed: float) -> None:
        self.poll(lambda: completed)

    def poll(self, get_completed: Callable[[], float]) -> None:
        """Redraw the bar if that is due. Only then is `get_completed` called."""
        if self.show is False or time.monotonic() < self._next_draw_time:
            return
        if self._draw is None:
            self._draw = self._open_notebook_bar() or self._open_terminal_bar()
        self._draw(int(get_completed()))
        self._next_draw_time = time.monotonic() + REDRAW_INTERVAL_SECONDS

    def _open_notebook_bar(self) -> Draw | None:
        ipython = sys.modules.get("IPython")
        if not ipython or not hasattr(ipython.get_ipython(), "kernel"):
            return None
        handle = ipython.display.display({"text/plain": ""}, raw=True, display_id=True)
        self.callback(handle.update, {"text/plain": ""}, raw=True)

        def draw(completed: int) -> None:
            count = f"{completed:,} of {self.total:,} {self.unit}"
            bar = f'<progress value="{completed}" max="{self.total}"></progress> {count}'
            handle.update({"text/plain": count, "text/html": bar}, raw=True)

        return draw

    def _open_terminal_bar(self) -> Draw:
        stderr = console.Console(stderr=True, force_terminal=self.show)
        if not stderr.is_terminal:
            return lambda _: None
        columns = (
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            self.unit,
            progress.TimeRemainingColumn(),
        )
        bar = self.enter_context(progress.Progress(*columns, console=stderr, transient=True, auto_refresh=False))
        task = bar.add_task("", total=self.total)
        return lambda completed: bar.update(task, completed=completed, refresh=True)
