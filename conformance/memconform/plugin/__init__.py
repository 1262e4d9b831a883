"""The pytest plugin: one test for each clause, and one search for them all. See docs/gate.md.

pytest loads this package in every project that has memconform installed, so the suite is imported only when a
test of ours runs.
"""

from .suites import caller_tests, store_tests

__all__ = ["caller_tests", "store_tests"]
