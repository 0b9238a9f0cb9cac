"""Gates on the nodes of a Ray cluster. A job goes from `runner` to `remote`, `link`, `driver` and `node`."""

from codex_worker.gates.cluster.remote import Remote, reach_cluster
from codex_worker.gates.cluster.runner import open_cluster

__all__ = ["Remote", "open_cluster", "reach_cluster"]
