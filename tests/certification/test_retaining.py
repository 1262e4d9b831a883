"""A certificate says what its store retains."""

import pytest
from msgspec.structs import replace

from memconform.in_memory.declarations import PLAIN, plus
from memconform.in_memory.extended import ExtendedStore

pytestmark = pytest.mark.slow

RETAINS = "The store says that it keeps deleted text in: history."


class KeepsOldValues(ExtendedStore):
    def write(self, scope, key, value, **fields):
        super().write(scope, key, value, **fields)
        self.tenant(scope[0]).table("ever").setdefault((scope, key), []).append(value)

    def history(self, scope, key):
        return self.tenant(scope[0]).table("ever").get((scope, key), [])


DECLARED = replace(plus(PLAIN, "history"), contract=2, concurrent=True)


def test_retained_text_stands_in_the_certificate_and_in_what_verify_says(certify):
    issued = certify(KeepsOldValues(replace(DECLARED, retains=("history",))))
    assert issued.report.exit_status == 0 and issued.report.summary.startswith(RETAINS)
    assert issued.statement["predicate"]["declaration"]["retains"] == ["history"]
    result = issued.verify()
    assert result.exit_code == 0 and f"Retains    {RETAINS}" in result.output
    assert f"{'forget.retained':<29}fail (advisory)" in result.output

    assert "work? Kept deleted text stays in `history`" in " ".join(result.output.splitlines()[3].split())

    issued.forge(lambda predicate, _: predicate.update(retains=[]))
    assert "`retains` is not that of its declaration" in issued.rejection()
    issued.forge(lambda predicate, _: predicate["declaration"].update(retains=[]))
    assert "another declaration" in issued.rejection()
    issued.forge(lambda _, histories: [each["setting"]["declaration"].update(retains=[]) for each in histories])
    assert "breaks forget.holds" in issued.rejection()


def test_text_that_is_kept_without_saying_so_earns_no_certificate(certify):
    issued = certify(KeepsOldValues(DECLARED))
    assert issued.report.exit_status == 1 and "forget.holds" in issued.report.summary and not issued.path.exists()
