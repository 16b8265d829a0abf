from tests.audit.records import audit

__all__ = ["audit"]
