"""Which of a run's tasks depend on which, and which are the most urgent. Pure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter

from codex_worker.records import Key


class TaskGraph:
    def __init__(self, dependencies: Mapping[Key, Sequence[Key]], sizes: Mapping[Key, int]) -> None:
        """`dependencies` holds no cycle, and no key that it does not list itself. `sizes` hints at a task's length."""
        self.dependencies = dependencies
        self.dependants: dict[Key, list[Key]] = {key: [] for key in dependencies}
        for key, needed in dependencies.items():
            for dependency in needed:
                self.dependants[dependency].append(key)

        order = list(TopologicalSorter(dependencies).static_order())
        self.position = {key: position for position, key in enumerate(order)}
        """Dependencies come first."""

        chain: dict[Key, int] = defaultdict(int)
        fan_out: dict[Key, int] = defaultdict(int)
        for key in reversed(order):
            for dependency in dependencies[key]:
                chain[dependency] = max(chain[dependency], chain[key] + 1)
                fan_out[dependency] += fan_out[key] + 1
        self.by_urgency = sorted(dependencies, key=lambda key: (-chain[key], -fan_out[key], -sizes[key]))
        """The longest chain of dependants first."""
        self.rank = {key: rank for rank, key in enumerate(self.by_urgency)}

    def descendants(self, key: Key) -> list[Key]:
        return post_order(self.dependants[key], self.dependants.__getitem__)


def post_order(starts: Iterable[Key], neighbours: Callable[[Key], Iterable[Key]]) -> list[Key]:
    """All that can be reached from `starts`, each after its neighbours. A chain may be too deep for recursion."""
    order: list[Key] = []
    seen: set[Key] = set()
    stack = [(key, False) for key in reversed(list(starts))]
    while stack:
        key, is_finished = stack.pop()
        if is_finished:
            order.append(key)
        elif key not in seen:
            seen.add(key)
            stack.append((key, True))
            stack.extend((other, False) for other in reversed(list(neighbours(key))))
    return order
