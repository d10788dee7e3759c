"""Shows progress and notes on standard error."""

import sys
from collections.abc import Callable
from typing import NoReturn

from tqdm import tqdm

Progress = bool | Callable[[str, float], object]
"""Whether to show a bar and notes, or a function of the stage and the share that is done."""


class Listener:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._bar: tqdm[NoReturn] | None = None

    def note(self, text: str) -> None:
        if self._progress is True:
            tqdm.write(text, file=sys.stderr)

    def advance(self, stage: str, done: float) -> None:
        if callable(self._progress):
            self._progress(stage, done)
        elif self._progress:
            # A new stage starts from nothing, and needs a new estimate of its time.
            if self._bar is None or done < self._bar.n:
                self.__exit__()
                layout = "{l_bar}{bar}| {elapsed}, {remaining} left"
                self._bar = tqdm(total=1.0, delay=0.5, leave=False, bar_format=layout)
            self._bar.set_description_str(stage, refresh=False)
            self._bar.update(min(done, 0.999) - self._bar.n)

    def __enter__(self) -> "Listener":  # noqa: PYI034 - Python 3.10 has no `Self`.
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
