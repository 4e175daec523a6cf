"""The results as the Markdown tables of `docs/performance.md`."""

import itertools

from .measure import Ratio, Scaling, Timing

Result = Ratio | Timing | Scaling


def figure(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}"


def titles(result: Result) -> list[str]:
    if isinstance(result, Ratio):
        return ["Work", "Ours", "Peer", "Theirs", "Ratio", "Goal"]
    return ["Work", "Cost"] if isinstance(result, Timing) else ["Milliseconds", *result.milliseconds]


def cells(result: Result) -> list[str]:
    if isinstance(result, Scaling):
        return [result.work, *map(figure, result.milliseconds.values())]
    if isinstance(result, Timing):
        return [result.work, "; ".join(f"{case}: {figure(cost)} {result.unit}" for case, cost in result.costs.items())]
    ours, theirs = (f"{figure(cost)} {result.unit}" for cost in (result.ours, result.theirs))
    goal = f"{result.goal:.2g}, {'met' if result.is_met else '**missed**'}"
    return [result.work, ours, result.peer, theirs, f"{result.speedup:.2f}", goal]


def row(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"


def tables(results: list[Result]) -> str:
    by_kind = sorted(results, key=lambda result: [Ratio, Timing, Scaling].index(type(result)))
    return "\n\n".join(
        "\n".join([row(heading), "|---" * len(heading) + "|", *(row(cells(result)) for result in same)])
        for heading, same in itertools.groupby(by_kind, titles)
    )
