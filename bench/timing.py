"""Timing that takes turns, so that a busy moment costs every side alike."""

import statistics
import time


class Took(float):
    """What a step returns when it has timed itself, to leave out its own preparation."""


def timed(work):
    began = time.perf_counter()
    result = work()
    return result if isinstance(result, Took) else Took(time.perf_counter() - began)


def medians(*steps, rounds=5, each=10):
    """The median seconds of each step. In every round each runs once untimed, then `each` times."""
    samples = [[] for _ in steps]
    for _ in range(rounds):
        for step, taken in zip(steps, samples, strict=True):
            step()
            taken += [timed(step) for _ in range(each)]
    return [statistics.median(taken) for taken in samples]
