"""Runs contenders in turn, and holds their medians against each other."""

import gc
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

Contender = Callable[[], float]
"""Does the work once, and returns its cost."""


@dataclass
class Ratio:
    """Our cost beside a peer's, in one interleaved run."""

    work: str
    peer: str
    ours: float
    theirs: float
    unit: str
    goal: float
    """The least `theirs / ours` that we aim for."""

    @property
    def speedup(self) -> float:
        return self.theirs / self.ours

    @property
    def is_met(self) -> bool:
        return self.speedup >= self.goal


@dataclass
class Timing:
    """Something with no peer, in several cases."""

    work: str
    costs: dict[str, float]
    unit: str


@dataclass
class Scaling:
    """Something with no peer, at each size of ledger."""

    work: str
    milliseconds: dict[str, float]


def interleave(contenders: dict[str, Contender], rounds: int) -> dict[str, list[float]]:
    """Each round runs every contender once, in a new order. A first round warms up, and is dropped."""
    shuffler, costs = random.Random(1), {name: list[float]() for name in contenders}
    for _ in range(rounds + 1):
        for name in shuffler.sample(list(contenders), len(contenders)):
            costs[name].append(contenders[name]())
    return {name: measured[1:] for name, measured in costs.items()}


def medians(contenders: dict[str, Contender], rounds: int) -> dict[str, float]:
    return {name: statistics.median(costs) for name, costs in interleave(contenders, rounds).items()}


def settled(contender: Contender) -> float:
    """The median of three runs after a first. What takes over two seconds is run once."""
    return first if (first := contender()) > 2 else statistics.median(contender() for _ in range(3))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def added(contenders: dict[str, Contender], rounds: int) -> dict[str, float]:
    """The median of each round's difference from the contender called `bare`."""
    gc.collect()
    gc.freeze()  # A full collection of a framework's modules would dwarf whatever it landed in.
    costs = interleave(contenders, rounds)
    return {
        name: statistics.median(a - b for a, b in zip(own, costs["bare"], strict=True)) for name, own in costs.items()
    }
