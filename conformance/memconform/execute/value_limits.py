"""What a store has refused of shaped and long values, so that the suite stops sending what is too long."""

from collections.abc import Iterator

from msgspec.structs import replace

from memconform_model.answers import Done, Refusal
from memconform_model.declaration import Declaration
from memconform_model.history import Exchange
from memconform_model.names import must_be_taken, names_in
from memconform_model.texts import MAX_LENGTH, unusual_forms

from ..data.steps import Step

#: In all the values of one step. More would test the size of a request or a page, and not the store's text.
MAX_CHARACTERS = 200_000


class ValueLimits:
    def __init__(self, declared: Declaration) -> None:
        self._declared = declared
        #: No longer value is sent.
        self.longest = MAX_LENGTH
        self._longest_taken = 0
        self._shortest_refused: int | None = None
        self.shapes_taken: set[str | None] = {None}
        self.shapes_refused: set[str] = set()

    def fitted(self, step: Step) -> Step:
        if step.branches:
            return replace(step, branches=tuple(tuple(map(self.fitted, branch)) for branch in step.branches))
        if not step.length:
            return step
        return replace(step, length=min(step.length, self.longest, MAX_CHARACTERS // max(step.size, 1)))

    def learn(self, exchange: Exchange) -> None:
        operation, answer = exchange.operation, exchange.answer
        if not (forms := unusual_forms(operation)):
            return
        length, shapes = max(form.length for form in forms), {form.shape for form in forms}
        if isinstance(answer, Done):
            self._longest_taken = max(self._longest_taken, length)
            self.shapes_taken |= shapes
        if not (isinstance(answer, Refusal) and answer.code in ("invalid", "limit")):
            return
        if answer.code == "invalid" and not all(must_be_taken(name, self._declared) for name in names_in(operation)):
            return
        if not length:
            self.shapes_refused.update(filter(None, shapes))
        elif length > self._longest_taken and (answer.code == "limit" or shapes <= self.shapes_taken):
            self._shortest_refused = min(length, self._shortest_refused or length)
            self.longest = min(self.longest, max(self._longest_taken, length // 2))

    def notes(self) -> Iterator[str]:
        if self._shortest_refused:
            yield (
                f"The store refused a value of {self._shortest_refused:,} characters. From then on none had more than "
                f"{self.longest:,}, so longer values were not tested."
            )
        if shapes := sorted(self.shapes_refused - self.shapes_taken):
            yield f"The store refused values of these shapes, so they were not tested: {', '.join(shapes)}."
