import pytest

from tests.cluster.network import Cluster, own_network


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with own_network(), Cluster(hidden=tmp_path_factory.getbasetemp()) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster, home, monkeypatch):
    """A head and two nodes. One that an earlier test killed is replaced."""
    shared_cluster.add(2 - len(shared_cluster.live))
    for name, value in shared_cluster.env.items():
        monkeypatch.setenv(name, value)
    return shared_cluster
