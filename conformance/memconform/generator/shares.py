"""How the calls of a search are shared among its themes."""

from collections import Counter
from collections.abc import Sequence

from memconform_model.routes import LONG_CALLS

from .script import Script
from .walk_script import NAMES, ORDERS, OWN_RULES, REAL_CLOCK

OPENING, QUESTION, VOLUME, OUTAGES, CROWD = "opening", "question", "volume", "backend", "crowd"
FIRST_CALLS = 2_000
#: Of the calls: up to `FIRST_CALLS`, and in the long run. Outages have their first share until each has been tried.
_SHARES = {OWN_RULES: (100, 60), ORDERS: (56, 42), NAMES: (22, 22), REAL_CLOCK: (2, 2), "model": (50, 15)}
_SHARES |= {"hold": (45, 12), "race": (26, 10), "crash": (5, 3), "storage": (4, 1)}
_SHARES |= {OUTAGES: (130, 25), "log": (8, 16), CROWD: (4, 4)}
#: Where storage is all that shows a record.
_WITHOUT_LOOKS = {"storage": (60, 15), ORDERS: (25, 42)}
#: Crowds are the test of a search that `recalls`, and there they also have a fixed part of the first calls.
_WITH_RECALL, _CROWDS_AT_FIRST = {CROWD: (1, 14)}, 0.28
#: For an exact search or a list they wait until the walks have had so many.
_CALLS_BEFORE_OTHER_CROWDS = 1_400
#: What kills get on top, at first, for `maintain` and for each kind of batch.
_SHARE_OF_A_LONG_CALL = 3
#: The part of all calls that may go to bulks, at first and later. They are sent in the walks of orders.
VOLUME_SHARES = (0.26, 0.4)
#: About what an example of a theme costs. It has its turn once its share covers half of that.
_USUAL_CALLS, _CALLS_OF = 60, {"storage": 20}


class Shares:
    def __init__(self, script: Script) -> None:
        declared = script.declared
        self.recalls = declared.search == "recalls" and declared.scope_depth > 0
        self._shares = _SHARES | ({} if declared.has_looks else _WITHOUT_LOOKS) | (_WITH_RECALL if self.recalls else {})
        first, later = self._shares["crash"]
        self._shares["crash"] = first + _SHARE_OF_A_LONG_CALL * sum(map(script.can, LONG_CALLS)), later
        self.spent = Counter[str]()

    @property
    def themes(self) -> list[str]:
        return list(self._shares)

    @property
    def shared(self) -> int:
        """The calls for the questions come on top of those that the themes share."""
        return self.spent.total() - self.spent[QUESTION]

    @property
    def is_late(self) -> bool:
        return self.shared > FIRST_CALLS

    def furthest_behind(self, themes: Sequence[str], has_outages_to_try: bool) -> str:
        due = _CROWDS_AT_FIRST * self.shared - _USUAL_CALLS / 2
        if CROWD in themes and self.recalls and not self.is_late and self.spent[CROWD] < due:
            return CROWD

        def used(theme: str) -> float:
            is_late = not has_outages_to_try if theme == OUTAGES else self.is_late
            return (self.spent[theme] + _CALLS_OF.get(theme, _USUAL_CALLS) / 2) / self._shares[theme][is_late]

        crowds_wait = not self.recalls and self.shared <= _CALLS_BEFORE_OTHER_CROWDS
        return min((theme for theme in themes if not (theme == CROWD and crowds_wait)), key=used)
