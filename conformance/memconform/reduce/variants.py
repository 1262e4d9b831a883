"""A finding is shrunk to the plainest delete and look. These traces ask whether the others share its fault."""

from collections.abc import Iterator

from msgspec.structs import replace

from memconform_model.declaration import Declaration
from memconform_model.operations import FORGETS, with_batch
from memconform_model.ruling import Symptom

from ..data.findings import Finding
from ..data.steps import RUN, Step, calls_in
from .explaining import REVIVED
from .rewriting import Steps

_MAX_CALLS = 30


def other_routes(finding: Finding, declared: Declaration) -> Iterator[Steps]:
    steps: Steps = finding.steps
    forgets = [place for place, step in enumerate(steps) if step.op in FORGETS]
    if not forgets or calls_in(steps) > _MAX_CALLS or any(step.id_from or step.failure for step in steps):
        return
    if steps[forgets[-1]].op in with_batch("forget") and steps[forgets[-1]].size == 1:
        yield from _wider_forgets(steps, forgets[-1], declared)
    *earlier, last = steps
    values = [step.value for step in steps[: forgets[-1]] if step.op in ("write", "write_many", "update")]
    if values and finding.symptom == Symptom.RESURRECTED.name and not finding.headline.startswith(REVIVED):
        looks = [Step("search", last.scope, value=values[-1])] if "search" in declared.operations else []
        looks += (Step("view", last.scope, view=name, value=values[-1]) for name in declared.views)
        yield from ((*earlier, look) for look in looks if last.op in ("read", "list"))


def _wider_forgets(steps: Steps, place: int, declared: Declaration) -> Iterator[Steps]:
    before, forget, after = steps[:place], steps[place], steps[place + 1 :]
    same = {"handle": forget.handle, "hasty": forget.hasty, "request": forget.request}
    if "forget_scope" in declared.operations:
        yield (*before, replace(Step("forget_scope", forget.scope), **same), *after)
    if "lineage" in declared.predicates:
        yield (*before, replace(Step("forget_where", forget.scope, forget.address.key), **same), *after)
    elif declared.predicates:
        mark = {"source": f"{RUN}feed"} if "source" in declared.predicates else {"taints": (f"{RUN}taint",)}
        marked = (
            replace(each, **mark) if (each.op, each.address) == ("write", forget.address) else each for each in before
        )
        yield (*marked, replace(Step("forget_where", forget.scope[:1]), **same, **mark), *after)
