"""Chooses what the next example is for, so that every theme gets its share of the calls."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from memconform_model.needs import Need, Topic
from memconform_model.profiles import applies, inapplicable

from ..data.search_status import SearchStatus
from ..data.settings import Settings
from ..execute.clock import wait_for_expiry
from .coverage import Cases
from .names import Group, groups_for
from .orders import Orders
from .plans import crowds, llm, logs, opening, questions, storage, stress
from .plans.outages import Outages
from .script import Script
from .shares import CROWD, OPENING, OUTAGES, QUESTION, VOLUME, VOLUME_SHARES, Shares
from .volume import Load, cost, loads_for
from .walk_script import NAMES, ORDERS, OWN_RULES, REAL_CLOCK

#: The plan for the log has its share only while a clause on the log is tested less than once in so many calls.
_CALLS_PER_LOG_TEST = 50
_PLANS: dict[str, Callable[[Script], object]] = {"model": llm.prompts, "hold": llm.late_reply}
_PLANS |= {"race": stress.race, "crash": stress.kill, "storage": storage.storage, "log": logs.trails}
#: The features without which a theme or a topic is pointless, where its own name is not one.
_FEATURES = {OUTAGES: {"outage"}, CROWD: {"volume", "subject"}}
_FEATURES |= {"storage": {"scan"}, NAMES: {"odd names"}, REAL_CLOCK: {"ttl", "advance"}, "expiry": {"ttl", "advance"}}
#: With so many calls left the walk goes first, for so many. It meets most of what the questions need.
_ROOM_TO_WALK, _WALK_FIRST = 1_500, 1_800
#: The calls that go to outages before the first walk. That is all that a small store needs.
_OUTAGES_FIRST = 400
_OPENINGS_SHARE, _ODD_KEYS = 0.6, {True: 2, False: 1}
_NAMES_AT_ONCE, BULKS_AT_ONCE, CALLS_OF_A_WALK = (12, 24), 3, 350
#: Until a need is tried again: one that its example is sure to meet, and one that takes luck.
_RETRY_CALLS = (1_000, 30)


class Task(NamedTuple):
    """An example: a fixed plan, or else a walk, which may be given look-alike names and bulks."""

    theme: str
    plan: Callable[[Script], object] | None = None
    groups: Sequence[Group] = ()
    loads: Sequence[Load] = ()
    #: The features to leave out for a known fault's sake, if they are not to be picked by chance.
    avoid: frozenset[str] | None = None


class Scheduler:
    def __init__(
        self, script: Script, settings: Settings, own_rules: list[str] | None = None, assigns_ids: bool = False
    ) -> None:
        """`own_rules` are those of a user's machine, which may have none but its invariants."""
        self._script, self.orders, declared = script, Orders(script, own_rules or ()), script.declared
        self.groups, self.loads = Cases(groups_for(script), script.draw), Cases(loads_for(script), script.draw)
        self._surfaces = list(filter(script.can, ("list", "search", "history", "view", "log")))
        self._tries: dict[tuple[Topic, str], tuple[int, int]] = {}
        self._shares, self._openings = Shares(script), set[frozenset[str]]()
        self._spent = self._shares.spent
        self._next_load = script.take(self.loads)
        #: Those whose walk ended too soon, as it may at an outage. Each gets one more.
        self._cut_short, self._sent_again = list[Load](), set[Load]()
        can_wait = declared.ttl and wait_for_expiry(declared) <= settings.max_wait
        holds = declared.model and declared.forgets and (declared.concurrent or declared.model_settle)
        self._has = {OWN_RULES: own_rules is not None, "model": declared.model, "hold": holds, "expiry": can_wait}
        self._has |= {"race": declared.concurrent, REAL_CLOCK: can_wait and not script.virtual_time}
        self._has |= {"crash": script.capabilities.kill, "storage": script.capabilities.files}
        self._has |= {} if declared.has_looks else dict.fromkeys(("race", "crash", "expiry", REAL_CLOCK), False)
        self._has[OUTAGES] = applies("backend.survives", declared, inapplicable(declared, script.capabilities))
        self._has[CROWD] = self._shares.recalls or declared.searches_exactly or "list" in declared.operations
        self.outages = Outages(assigns_ids)

    def _is_possible(self, theme: str, avoid: frozenset[str]) -> bool:
        return bool(self._has.get(theme, True)) and avoid.isdisjoint(_FEATURES.get(theme, (theme,)))

    @property
    def has_outages_to_try(self) -> bool:
        """Until each failure of a back end has been tried once."""
        return self._is_possible(OUTAGES, self._script.avoid) and self.outages.is_in_its_first_round

    def has_tried(self, need: Need) -> bool:
        if need.topic == OUTAGES:
            return not self.has_outages_to_try
        return (need.topic, need.route) in self._tries or not self._can_try(need)

    def _can_try(self, need: Need) -> bool:
        return need.topic == NAMES or self._is_possible(need.topic, self._script.avoid)

    def charge(self, task: Task, calls: int) -> None:
        bulk = min(calls, sum(cost(load, self._script) for load in task.loads))
        # What a question needs of storage is too plain to stand for a turn of the plan.
        theme = QUESTION if task.theme == "storage" and task.plan is not storage.storage else task.theme
        self._spent.update({VOLUME: bulk, theme: max(calls - bulk, 5)})
        done = {*self._script.coverage.sent["loads"], *self._sent_again}
        self._cut_short += sorted((load for load in task.loads if load not in done), key=lambda load: load.size)
        self._sent_again.update(self._cut_short)

    def next_task(self, avoid: frozenset[str], status: SearchStatus) -> Task:
        return self._out_of_turn(avoid, status) or self._in_turn(avoid, status)

    def _out_of_turn(self, avoid: frozenset[str], status: SearchStatus) -> Task | None:
        """What a verdict or a question needs goes before the themes' shares."""
        calls_left, unexercised, unmet, ways_around, has_findings, _ = status
        if not (total := self._spent.total()):
            return Task(OPENING, opening.opening)
        if has_findings and (free := [name for name in self._surfaces if avoid.isdisjoint((name, "forget"))]):
            self._surfaces.remove(free[0])
            return Task("one surface", lambda script: opening.one_surface(script, free[0]))
        if not self._spent[OWN_RULES] and self._has[OWN_RULES]:
            return Task(OWN_RULES)
        # Clauses that the opening cannot test are named after their topics, and go first.
        urgent = {clause.partition(".")[0] for clause in unexercised}
        unmet = [need for need in unmet if self._can_try(need) and need.topic != OUTAGES]
        if task := self._for_a_question([need for need in unmet if need.topic in urgent], total):
            return task
        untried = [each for each in ways_around if unexercised and each not in self._openings]
        if untried and self._spent[OPENING] < total * _OPENINGS_SHARE:
            # Some clauses are sure to be tested only in the opening, which a fault may have cut short.
            self._openings.add(untried[0])
            return Task(OPENING, opening.opening, avoid=untried[0])
        ahead = max(total / 2 * (OUTAGES in urgent), min(_OUTAGES_FIRST, (total + calls_left) / 4))
        if self.has_outages_to_try and self._is_possible(OUTAGES, avoid) and self._spent[OUTAGES] < ahead:
            return Task(OUTAGES, self.outages)
        walk_first = calls_left > _ROOM_TO_WALK and self._shares.shared < _WALK_FIRST and not has_findings
        return None if walk_first else self._for_a_question(unmet, total)

    def _in_turn(self, avoid: frozenset[str], status: SearchStatus) -> Task:
        self._has["log"] = self._script.can("log") and status.log_tests * _CALLS_PER_LOG_TEST < self._spent.total()
        # The first searches of storage are the slowest, which must not cost its plan the first turn.
        allowed = avoid - {"scan"} if not self._spent["storage"] and "scan" not in self._script.avoid else avoid
        themes = [name for name in self._shares.themes if self._is_possible(name, allowed)]
        theme = self._shares.furthest_behind(themes, self.has_outages_to_try)
        if theme == CROWD:
            return Task(theme, lambda script: crowds.next_crowd(script, status.calls_left))
        if theme == OUTAGES:
            return Task(theme, self.outages)
        if theme in _PLANS:
            # Where there is no look, a restart that is left out here is still sent if the search finds anything.
            spared = avoid & {"restart"} if not self._script.declared.has_looks else frozenset()
            return Task(theme, _PLANS[theme], avoid=spared if theme == "storage" else None)
        loads = self._loads(status.calls_left) if theme == ORDERS and "volume" not in avoid else []
        return Task(theme, groups=self._groups(theme) if "odd names" not in avoid else [], loads=loads)

    def _groups(self, theme: str) -> list[Group]:
        script, room = self._script, _NAMES_AT_ONCE[self._shares.is_late] if theme == NAMES else 0
        # Look-alike keys cost nothing in a walk of orders, and meet every route.
        keys = theme == ORDERS and script.choose("odd keys", _ODD_KEYS)
        groups = [group] if keys and (group := script.take(self.groups, lambda each: each[0] == "key")) else []
        # Two groups in one position could have the same name.
        while room > 0 and (group := script.take(self.groups, lambda new: all(new[0] != old[0] for old in groups))):
            groups.append(group)
            room -= len(group[1])
        return groups

    def _loads(self, calls_left: float) -> list[Load]:
        share, loads, calls = VOLUME_SHARES[self._shares.is_late], list[Load](), 0
        while len(loads) < BULKS_AT_ONCE and (load := self._next_load):
            calls += cost(load, self._script)
            if self._spent[VOLUME] + calls > share * (self._shares.shared + CALLS_OF_A_WALK + calls):
                break
            self._next_load = self._cut_short.pop() if self._cut_short else self._script.take(self.loads)
            loads += [load] * (calls + CALLS_OF_A_WALK <= calls_left)
        return loads

    def _for_a_question(self, unmet: list[Need], total: int) -> Task | None:
        """Each is tried at once, and then ever less often in case it cannot be met."""
        for need in sorted(unmet, key=lambda each: [*questions.PLANS].index(each.topic)):
            tries, last = self._tries.get((need.topic, need.route), (0, 0))
            if not tries or total >= last + _RETRY_CALLS[need.topic in ("race", "model")] * 3 ** (tries - 1):
                self._tries[need.topic, need.route] = tries + 1, total
                # The first try leaves nothing out for a known fault's sake, since the question may be about just that.
                theme, avoid = (
                    need.topic if need.topic in (*_PLANS, CROWD) else QUESTION,
                    None if tries else frozenset[str](),
                )
                return Task(theme, functools.partial(questions.answer, need), avoid=avoid)
        return None
