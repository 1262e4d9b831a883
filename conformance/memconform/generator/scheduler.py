"""Chooses what the next example is for, so that every theme gets its share of the calls."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from random import Random

from memconform_model.needs import Need, Topic

from ..data.settings import Settings
from .catalogue import Catalogue
from .climate import NAMES, ORDERS, OWN_RULES, REAL_CLOCK
from .names import Group
from .plans import files, kills, llm, opening, questions, races
from .script import Script, wait_for_expiry
from .volume import Load, cost
from .walk import Aim

OPENING, QUESTION, _VOLUME = "opening", "question", "volume"
#: Of the calls: in the first `_FIRST_CALLS`, and from then on.
_SHARES = {
    OWN_RULES: (100, 60),
    ORDERS: (56, 42),
    NAMES: (22, 22),
    "prompts": (50, 15),
    "late reply": (45, 12),
    "race": (18, 8),
    "crash": (5, 3),
    "files": (1, 1),
    REAL_CLOCK: (2, 2),
}
_FIRST_CALLS = 2_000
#: The part of all calls that may go to bulks, likewise. They are sent in the walks of orders.
_VOLUME_SHARES = (0.26, 0.4)
#: With so many calls left the walk goes first, for so many. It meets most of what the questions need.
_ROOM_TO_WALK, _WALK_FIRST = 1_500, 1_800
#: About what an example of a theme costs. It has its turn once its share covers half of that.
_USUAL_CALLS = 60
_OPENINGS_SHARE = 0.6
_ODD_KEYS = {True: 2, False: 1}
_NAMES_AT_ONCE, _BULKS_AT_ONCE, _CALLS_OF_A_WALK = (12, 24), 3, 350
#: The features without which a theme is pointless.
_FEATURES = {
    "race": {"race"},
    "crash": {"crash"},
    "files": {"scan"},
    "late reply": {"hold"},
    NAMES: {"odd names"},
    REAL_CLOCK: {"ttl", "advance"},
}
_TOPICS = [*questions.PLANS, "model"]
_THEME_OF_TOPIC = {"race": "race", "crash": "crash", "storage": "files", "model": "prompts"}
#: What tests a clause or a tally that the opening may not.
_THEME_OF_CLAUSE = {"ran.": OWN_RULES} | {f"{topic}.": theme for topic, theme in _THEME_OF_TOPIC.items()}
#: Until a need is tried again: one that its example is sure to meet, and one that takes luck.
_RETRY_CALLS = (1_000, 30)


@dataclass(frozen=True)
class Task:
    """An example: a fixed plan, or else a walk."""

    theme: str
    plan: Callable[[Script], object] | None = None
    aim: Aim | None = None
    #: The features to leave out for a known fault's sake, if they are not to be picked by chance.
    avoid: frozenset[str] | None = None


class Scheduler:
    def __init__(self, script: Script, settings: Settings, own_rules: list[str] | None = None) -> None:
        """`own_rules` are those of a user's machine, which may have none but its invariants."""
        self._script, self._settings, self._random = script, settings, Random(settings.seed)
        declared, capabilities = script.declared, script.capabilities
        self.catalogue = Catalogue(script, self._random, own_rules or ())
        self._prompts, self._holds = llm.prompts(declared), llm.holds(script, self._random)
        self._moments = itertools.cycle(kills.MOMENTS)
        self._surfaces = [name for name in ("list", "search", "history", "view", "log") if script.can(name)]
        self._tries: dict[tuple[Topic, str], tuple[int, int]] = {}
        self._spent: Counter[str] = Counter()
        self._debts: defaultdict[str, float] = defaultdict(float)
        self._rescues: Counter[str] = Counter()
        self._ways_tried: set[frozenset[str]] = set()
        self._can_wait = wait_for_expiry(declared) <= settings.max_wait
        possible = {
            OWN_RULES: own_rules is not None,
            "prompts": declared.model,
            "late reply": declared.model and declared.forgets and (declared.concurrent or declared.model_settle),
            REAL_CLOCK: declared.ttl and not script.virtual_time and self._can_wait,
            "race": declared.concurrent,
            "crash": capabilities.kill,
            "files": capabilities.files,
        }
        self._themes = [name for name in _SHARES if possible.get(name, True)]

    @property
    def _searched(self) -> int:
        """The calls that the themes share. Those for the questions come on top."""
        return self._spent.total() - self._spent[QUESTION]

    @property
    def _is_late(self) -> bool:
        return self._searched > _FIRST_CALLS

    def _share(self, theme: str) -> float:
        return _SHARES[theme][self._is_late]

    def charge(self, task: Task, calls: int) -> None:
        bulk = min(calls, sum(cost(load, self._script) for load in task.aim.loads)) if task.aim else 0
        self._spent.update({_VOLUME: bulk, task.theme: (rest := max(calls - bulk, 5))})
        self._debts[task.theme] += rest / self._share(task.theme) if task.theme in _SHARES else 0

    def next_task(
        self,
        avoid: frozenset[str],
        calls_left: float,
        unexercised: list[str],
        unmet: Iterable[Need],
        ways_around: list[frozenset[str]],
        has_findings: bool,
    ) -> Task:
        """`ways_around`: what to leave out so that no known fault ends an example. `unmet`: what questions need."""
        total = self._spent.total()
        if not total:
            return Task(OPENING, opening.opening)
        if has_findings and (free := [name for name in self._surfaces if avoid.isdisjoint((name, "forget"))]):
            self._surfaces.remove(free[0])
            return Task("one surface", partial(opening.one_surface, surface=free[0]))
        themes = [name for name in self._themes if avoid.isdisjoint(_FEATURES.get(name, ()))]
        wanted = {theme for each in unexercised for start, theme in _THEME_OF_CLAUSE.items() if each.startswith(start)}
        for theme in (each for each in themes if each in wanted):
            # A clause that is still untested gets its theme first, then ever less often in case it cannot be tested.
            if self._rescues[theme] < 2 or total > 40 * 2 ** self._rescues[theme]:
                self._rescues[theme] += 1
                return self._task(theme)
        untried = [each for each in ways_around if unexercised and each not in self._ways_tried]
        if untried and self._spent[OPENING] < total * _OPENINGS_SHARE:
            # Some clauses are sure to be tested only in the opening, which a fault may have cut short.
            self._ways_tried.add(untried[0])
            return Task(OPENING, opening.opening, avoid=untried[0])
        # On a real clock the opening cannot wait for a record to expire.
        first: Topic | None = "expiry" if any(each.startswith("expiry.") for each in unexercised) else None
        walk_first = calls_left > _ROOM_TO_WALK and self._searched < _WALK_FIRST and not has_findings
        unmet = [each for each in unmet if not walk_first or each.topic == first]
        if task := self._for_a_question(unmet, total, first):
            return task
        theme = min(themes, key=lambda each: self._debts[each] + _USUAL_CALLS / 2 / self._share(each))
        return self._task(theme) if theme != ORDERS else self._orders(avoid, calls_left)

    def _orders(self, avoid: frozenset[str], calls_left: float) -> Task:
        catalogue, draw, loads = self.catalogue, self._random.random, list[Load]()
        # Look-alike keys cost nothing in such a walk, and meet every route.
        odd_keys = "odd names" not in avoid and catalogue.coverage.choose(draw, "odd keys", _ODD_KEYS)
        group = catalogue.groups.take(draw, lambda group: group[0] == "key") if odd_keys else None
        share, spent = _VOLUME_SHARES[self._is_late], 0
        while "volume" not in avoid and len(loads) < _BULKS_AT_ONCE and (load := catalogue.loads.peek()):
            calls = spent + cost(load, self._script)
            if self._spent[_VOLUME] + calls > share * (self._searched + _CALLS_OF_A_WALK + calls):
                break
            catalogue.loads.take(lambda: 0)
            if calls + _CALLS_OF_A_WALK > calls_left:
                break
            loads, spent = [*loads, load], calls
        return Task(ORDERS, aim=Aim(ORDERS, [group] if group else [], loads))

    def _task(self, theme: str) -> Task:
        coverage, draw = self.catalogue.coverage, self._random.random
        plans: dict[str, Callable[[Script], object]] = {
            "prompts": lambda script: next(self._prompts)(script),
            "late reply": lambda script: next(self._holds)(script),
            "race": partial(races.races, coverage=coverage),
            "crash": partial(kills.kills, moments=self._moments),
            "files": files.residue,
        }
        if theme in plans:
            return Task(theme, plans[theme], avoid=frozenset() if theme == "files" else None)
        groups: list[Group] = []
        # Two groups in one position could have the same name.
        while theme == NAMES and sum(len(family) for _, family, _ in groups) < _NAMES_AT_ONCE[self._is_late]:
            if not (group := self.catalogue.groups.take(draw, lambda new: all(new[0] != old[0] for old in groups))):
                break
            groups.append(group)
        return Task(theme, aim=Aim(theme, groups))

    def has_tried(self, need: Need) -> bool:
        return (need.topic, need.route) in self._tries or not self._can_try(need.topic)

    def _can_try(self, topic: Topic) -> bool:
        if topic == "expiry":
            return self._can_wait and self._settings.without.isdisjoint(_FEATURES[REAL_CLOCK])
        theme = _THEME_OF_TOPIC.get(topic)
        return not theme or theme in self._themes and self._settings.without.isdisjoint(_FEATURES.get(theme, ()))

    def _for_a_question(self, unmet: Iterable[Need], total: int, first: Topic | None) -> Task | None:
        """Each is tried at once, and then ever less often in case it cannot be met."""
        wanted = dict.fromkeys((each.topic, each.route) for each in unmet if self._can_try(each.topic))
        for topic, route in sorted(wanted, key=lambda each: (each[0] != first, _TOPICS.index(each[0]))):
            tries, last = self._tries.get((topic, route), (0, 0))
            if tries and total < last + _RETRY_CALLS[topic in ("race", "model")] * 3 ** (tries - 1):
                continue
            self._tries[topic, route] = tries + 1, total
            if topic == "model":
                return self._task("prompts")
            # The first try leaves nothing out for a known fault's sake, since the question may be about just that.
            plan, avoid = partial(_answer, topic, route), None if tries else frozenset[str]()
            return Task("crash" if topic == "crash" else QUESTION, plan, avoid=avoid)
        return None


def _answer(topic: Topic, route: str, script: Script) -> None:
    questions.PLANS[topic](script, route)
