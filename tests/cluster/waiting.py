"""Tests wait on conditions."""

import inspect
import time

from webhook.cluster.api import ApiError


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


def wait_for_admission(condition, timeout=30):
    """For a condition that creates a pod while a policy, a class or a webhook is changing.

    The change can fall between the mutating call and the validating one, which refuses the pod.
    """
    refusals = []

    def admitted_and_true():
        try:
            return condition()
        except ApiError as error:
            refusals.append(error.message)
            return None

    return wait_for(admitted_and_true, timeout, lambda: "\n".join(refusals[-3:]))
