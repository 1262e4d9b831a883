"""A user's own rule, which calls the store by itself and then says what it did."""

from contextlib import ExitStack
from typing import Protocol

from msgspec.structs import replace

from memconform_model.answers import Answer
from memconform_model.history import Exchange
from memconform_model.operations import Request, Saw
from memconform_model.tokens import token_of

from ...data.steps import Step
from ..session import Session


class OwnRules(Protocol):
    """A user's machine, as a trial sees it."""

    def play(self, step: Step) -> bool:
        """Run the rule that a step names. False if it cannot be run here."""

    def end(self) -> None: ...


class RunningRule:
    """One run of one rule, until it is closed."""

    def __init__(self, session: Session) -> None:
        self._session, self._started, self._writing = session, session.client.now(), ExitStack()

    def close(self) -> None:
        self._writing.close()

    def value(self, number: int) -> str:
        """A value that the rule is taken to write."""
        naming, llm = self._session.naming, self._session.llm
        naming.values_sent.add(number)
        value = naming.sentence(number)
        if llm:
            self._writing.enter_context(llm.writing([token_of(value)]))
        return value

    def exchange(self, operation: Request | Saw, answer: Answer) -> Exchange:
        """For a call that the rule has made, at some time since it started."""
        session, now = self._session, self._session.client.now()
        session.note_unbound(operation)
        told, hasty = not isinstance(operation, Saw), bool(session.declared.settle) and now < session.settled_at
        return Exchange(operation, answer, self._started, now, hasty=hasty, told=told)


def replace_last_step(session: Session, step: Step) -> None:
    last = len(session.steps) - 1
    session.steps[last] = step
    for place, found in enumerate(session.counterexamples):
        if len(found.steps) > last:
            session.counterexamples[place] = replace(found, steps=(*found.steps[:last], step), call=step)
