from tests.gates.conftest import gated

__all__ = ["gated"]
