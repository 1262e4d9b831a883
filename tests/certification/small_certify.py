"""`memconform`, with the budgets of the current plan scaled: python small_certify.py SCALE ARGUMENT..."""

import sys

from msgspec.structs import replace

from memconform.certify.plans import CURRENT_PLAN, PLANS
from memconform.cli import main


def scaled(scale):
    sizes = {name: round(getattr(CURRENT_PLAN, name) * scale) for name in ("calls", "further_calls", "min_operations")}
    return replace(CURRENT_PLAN, **sizes)


if __name__ == "__main__":
    PLANS[CURRENT_PLAN.version] = scaled(float(sys.argv.pop(1)))
    main()
