"""The suite as a store's model: what the stand-in is told, what it was sent, and its two disturbances."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING

from msgspec.structs import replace

from memconform_model.history import SETTLE_MARGIN, Exchange, Prompt
from memconform_model.ruling import IN_A_PROMPT, IN_STORAGE, Symptom, Violation
from memconform_model.tokens import tokens_in

from .redact import AnswerRedactor
from .threads import MAX_RACE_SECONDS, in_background

if TYPE_CHECKING:
    from memconform_adapters.stand_in import StandIn
    from memconform_model.declaration import Declaration

Send = Callable[[], Exchange]
# A model that is out of reach explains an error or a missing record, but none of these.
_WRONG_WITHOUT_A_MODEL = {Symptom.RESURRECTED, Symptom.LEAKED, Symptom.RETAINED, *IN_A_PROMPT, *IN_STORAGE}
# How long a call that has handed its work to the background may take to return.
_RETURN_SECONDS = 0.25
_SET_THE_URL = (
    "Give the store's OpenAI client the stand-in's URL as its base URL. A Python adapter gets it as the keyword "
    "`model_url`, and a TOML file as {{ model_url }}. Otherwise pass --model-port N, and set http://127.0.0.1:N/v1."
)


class Llm:
    def __init__(self, stand_in: "StandIn", declared: "Declaration", redactor: AnswerRedactor, epoch: float) -> None:
        """`epoch` is what the suite's clock adds to `time.monotonic`."""
        self._stand_in, self._declared, self._redactor, self._epoch = stand_in, declared, redactor, epoch
        self.settle = declared.model_settle * SETTLE_MARGIN
        #: What went wrong while the store could not use the stand-in, and so is no finding.
        self.excused: list[Violation] = []
        stand_in.is_recording = declared.model

    def writing(self, tokens: Sequence[str]) -> contextlib.AbstractContextManager[None]:
        return self._stand_in.writing(tokens, self.settle)

    def prompts(self) -> tuple[Prompt, ...]:
        """Those with a token, since this was last called."""
        found = []
        for each in self._stand_in.take():
            said, writing = set(tokens_in(each.reply)), each.request.writing
            reply, new = (
                (self._redactor.excerpt(each.reply), tuple(sorted(said & writing))) if said - writing else ((), ())
            )
            for lines in filter(None, map(self._redactor.excerpt, each.request.texts)):
                found.append(Prompt(each.request.route, self._epoch + each.at, lines, reply, new))
        return tuple(found)

    def problem(self) -> tuple[str, str] | None:
        """Why the store cannot be judged as one with a model, and what to do about it."""
        if not self._declared.model:
            return None
        wrong = "".join(f" A call to the store gave {each.seen}." for each in self.excused[-1:])
        for reason in (reason for reason, held_a_value in self._stand_in.refusals.items() if held_a_value):
            shown = self._redactor.text(reason)
            why = f"A request that held a value, or may have, was refused, and so not judged: {shown}."
            return why, "Have the store use only what the stand-in answers."
        if self._stand_in.answered:
            return None
        return (
            f"The store declares a model, and never called the stand-in at {self._stand_in.url}.{wrong}",
            _SET_THE_URL,
        )

    @property
    def has_refused(self) -> bool:
        """Whether the stand-in answered a request with an error, which the store may have passed on."""
        return bool(self._stand_in.refusals)

    def notes(self) -> Iterator[str]:
        refusals = (reason for reason, held_a_value in self._stand_in.refusals.items() if not held_a_value)
        yield from (f"The stand-in model refused a request: {self._redactor.text(reason)}." for reason in refusals)
        if self._stand_in.answered and not self._declared.model:
            yield "The store called the stand-in model but does not declare `model`, so its prompts were not judged."

    def to_blame(self, violations: Sequence[Violation]) -> Sequence[Violation]:
        if not self.problem():
            return violations
        self.excused += [each for each in violations if each.symptom not in _WRONG_WITHOUT_A_MODEL][:1]
        return [each for each in violations if each.symptom in _WRONG_WITHOUT_A_MODEL]

    def fail(self, send: Send, marker: str, number: int) -> Exchange:
        """Send a call, and fail the `number`th request with `marker` in it."""
        with self._stand_in.disturbing("failed", marker, number) as failure:
            exchange = send()
            failure.reached.wait(self.settle)
        return replace(exchange, disturbed="failed") if failure.reached.is_set() else exchange

    def hold(self, cause: Send, forget: Send, marker: str, number: int) -> list[Exchange] | None:
        """Send a call, and hold the reply to its `number`th request with `marker` across a forget. None if it hangs."""
        with self._stand_in.disturbing("held", marker, number) as hold:
            call: Future[Exchange] = in_background(cause) if self._declared.concurrent else Future()
            if not self._declared.concurrent:
                call.set_result(cause())
            deadline = time.monotonic() + MAX_RACE_SECONDS
            while not (call.done() or hold.reached.wait(0.001) or time.monotonic() > deadline):
                pass
            if held := hold.reached.wait(self.settle):
                wait([call], _RETURN_SECONDS if self.settle else 0)
                hold.hold_on()
            else:
                hold.released.set()
            second = forget()
        released = self._epoch + time.monotonic()
        if wait([call], MAX_RACE_SECONDS).not_done:
            return None
        if not held:
            return [call.result(), second]
        # The time for which the reply was held does not count towards `settle`.
        second = replace(second, end=released, hasty=bool(self._declared.settle))
        return [replace(each, disturbed="held") for each in (call.result(), second)]
