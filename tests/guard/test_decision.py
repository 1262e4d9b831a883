import hashlib

import pytest

from memconform_adapters import Tombstone
from memconform_adapters.guard import Decision, Lineage, resolve_absent_read

GRAVE = Tombstone("hash", "2027-01-01T00:00:00Z", lineage=(hashlib.sha256(b"old").hexdigest(),))
PROPER = {"source": "new", "supersedes": "hash", "justification": "asked for"}


@pytest.mark.parametrize(
    ("state", "tombstone", "lineage", "expected"),
    [
        ("never_written", None, {"source": "new"}, Decision.REFETCH),
        ("expired", Tombstone(), {"source": "new"}, Decision.REFETCH),
        ("unknown", None, {"source": "new"}, Decision.REFETCH),
        ("expired", None, {}, Decision.PROVENANCE_REQUIRED),
        ("out_of_scope", None, {"source": "new"}, Decision.OUT_OF_SCOPE),
        ("tombstoned", None, PROPER, Decision.TOMBSTONED),
        ("tombstoned", GRAVE, {"source": "old-v2"}, Decision.TOMBSTONED),
        ("tombstoned", GRAVE, PROPER, Decision.SUPERSEDE),
        ("unknown", GRAVE, PROPER, Decision.SUPERSEDE),
        ("unknown", GRAVE, PROPER | {"supersedes": "earlier"}, Decision.TOMBSTONED),
        ("unknown", GRAVE, PROPER | {"justification": " "}, Decision.TOMBSTONED),
        ("unknown", GRAVE, PROPER | {"source": None}, Decision.PROVENANCE_REQUIRED),
        ("unknown", GRAVE, PROPER | {"source": "old"}, Decision.PROVENANCE_CONFLICT),
        ("unknown", GRAVE, PROPER | {"taints": ("old",)}, Decision.PROVENANCE_CONFLICT),
        ("unknown", Tombstone(deleted_at="then"), PROPER | {"supersedes": None}, Decision.TOMBSTONED),
        ("never_written", GRAVE, PROPER, Decision.INDEX_DISAGREES),
    ],
)
def test_decision(state, tombstone, lineage, expected):
    decision = resolve_absent_read(state, tombstone, Lineage(**lineage))
    assert decision is expected
    assert bool(decision) == (expected in (Decision.REFETCH, Decision.SUPERSEDE))


def test_a_present_read_is_no_absence():
    with pytest.raises(ValueError, match="not absent"):
        resolve_absent_read("present", None, Lineage("new"))
