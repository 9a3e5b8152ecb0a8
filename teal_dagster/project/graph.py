"""Order and reach in a graph of names."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter


def in_order(upstreams: Mapping[str, Collection[str]]) -> tuple[list[str], list[list[str]]]:
    """Order names after their upstreams, otherwise as given. Also return the cycles, each as a path of uses."""
    edges = {name: [other for other in others if other in upstreams] for name, others in upstreams.items()}
    cycles = []
    while True:
        sorter = TopologicalSorter(edges)
        try:
            sorter.prepare()
            break
        except CycleError as error:
            cycle = error.args[1][::-1]
            cycles.append(cycle)
            edges[cycle[0]].remove(cycle[1])
    rank = {name: position for position, name in enumerate(upstreams)}
    ready: list[tuple[int, str]] = []
    order = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (rank[name], name))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return order, cycles


def reach(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """Return the starting names and all that can be reached from them."""
    found = set(start)
    waiting = list(found)
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += new
    return found
