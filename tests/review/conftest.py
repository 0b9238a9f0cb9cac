from tests.pm.claude import claude  # noqa: F401
