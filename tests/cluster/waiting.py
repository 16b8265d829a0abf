"""Tests wait on conditions."""

import inspect
import time


def wait_for(condition, timeout=30, explain=lambda: ""):
    """The condition's first truthy result."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while not (result := condition()):
        if time.monotonic() > deadline:
            waited_for = inspect.getsource(condition).strip()
            raise AssertionError(f"still not true after {timeout} s: {waited_for}\n{explain()}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return result
