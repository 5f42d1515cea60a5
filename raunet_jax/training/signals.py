"""SIGTERM and Ctrl-C as a request to save and stop."""

import signal
import threading
from typing import Any, Self


class StopRequest:
    """While entered, notes the first signal in `number`. A second Ctrl-C interrupts as usual."""

    def __init__(self) -> None:
        self.number = 0
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._before = {
                n: signal.signal(n, self._note) for n in (signal.SIGTERM, signal.SIGINT)
            }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        if number == self.number == signal.SIGINT:
            raise KeyboardInterrupt
        self.number = number
