"""Progress on standard error: bars on a terminal, and an occasional line in a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as rich
from rich.console import Console
from rich.text import Text

from explaincheck.cli.output import plain
from explaincheck.tasks.progress import Progress

LOG_SECONDS = 20


class _Bars(Progress):
    def __init__(self, bars: rich.Progress) -> None:
        self._bars, self._lock = bars, threading.Lock()
        self._tasks: dict[str, rich.TaskID] = {}
        self._logged: dict[str, float] = {}

    def update(self, job: str, done: int, total: int) -> None:
        with self._lock:
            if job not in self._tasks:
                self._tasks[job] = self._bars.add_task(plain(job), total=total)
                self._logged[job] = time.monotonic()
            self._bars.update(self._tasks[job], completed=done, total=total)
            task = self._bars.tasks[self._tasks[job]]
            if done >= total:
                del self._tasks[job]
                self._bars.update(task.id, visible=False)
                self.say(f"{job}: done in {_clock(task.elapsed)}")
            elif self._bars.disable and time.monotonic() - self._logged[job] > LOG_SECONDS:
                self._logged[job] = time.monotonic()
                left = f", about {_clock(task.time_remaining)} left" if task.time_remaining else ""
                self.say(f"{job}: {done} of {total}{left}")

    def say(self, message: str) -> None:
        self._bars.console.print(Text(plain(message)), soft_wrap=True)


def _clock(seconds: float | None) -> timedelta:
    return timedelta(seconds=round(seconds or 0))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    console = Console(stderr=True)
    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(),
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=2,
        speed_estimate_period=120,
        transient=True,
    )
    with bars:
        try:
            yield _Bars(bars)
        except KeyboardInterrupt:
            console.print("Interrupted. The same command goes on from here.")
            raise
