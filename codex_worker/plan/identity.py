"""The names of a plan's tasks: keys for the store, and ids for people."""

from collections import Counter

from codex_worker.plan.entries import Entry
from codex_worker.plan.task import key_of, slug


def places_of(tasks: list[Entry]) -> dict[Entry, str]:
    """A name for each task that, unlike its key, does not change when a twin comes or goes."""
    seen: Counter[str] = Counter()
    places = {}
    for task in tasks:
        place = key_of(*(entry.label.caption for entry in (*task.above(), task)))
        seen[place] += 1
        places[task] = key_of(place, str(seen[place]))
    return places


def keys_of(places: dict[Entry, str]) -> dict[Entry, str]:
    """From the id and title. Tasks that share both are told apart by their places."""
    keys = {task: key_of(task.label.id, task.label.title) for task in places}
    counts = Counter(keys.values())
    return {task: key if counts[key] == 1 else places[task] for task, key in keys.items()}


def ids_of(keys: dict[Entry, str]) -> dict[Entry, str]:
    """Ids as written, else from the title. All who share one get a suffix, so that order does not matter."""
    own = _unique_written_ids(list(keys))
    stems = {task: task.label.id or slug(task.label.title) for task in keys if task not in own}
    ids = {task: own.get(task) or stems[task] or f"task-{key[:4]}" for task, key in keys.items()}
    for length in (4, 12):
        _add_suffixes(ids, {task: f"{stem or 'task'}-{keys[task][:length]}" for task, stem in stems.items()})
    return ids


def _unique_written_ids(tasks: list[Entry]) -> dict[Entry, str]:
    written = {task: task.label.id or task.label.nickname for task in tasks}
    counts = Counter(name.casefold() for name in written.values())
    return {task: name for task, name in written.items() if name and counts[name.casefold()] == 1}


def _add_suffixes(ids: dict[Entry, str], suffixed: dict[Entry, str]) -> None:
    """Replace each id that is not unique with its longer form."""
    counts = Counter(name.casefold() for name in ids.values())
    for task, name in suffixed.items():
        if counts[ids[task].casefold()] > 1:
            ids[task] = name
