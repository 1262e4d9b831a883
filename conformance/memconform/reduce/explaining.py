"""Turns a shrunk counterexample into a finding that explains itself."""

import itertools
import re
import textwrap
from collections.abc import Iterator

from memconform_model.answers import Forgotten, LogPage, Reading, Refusal, Unanswered
from memconform_model.blame import name_cause
from memconform_model.damage import shown_value
from memconform_model.history import Exchange, RunContext
from memconform_model.names import SHOWN_NAME_LENGTH, quoted, shown, shown_scope
from memconform_model.operations import FORGETS, HOOKS, Address, OnAddress, Update
from memconform_model.ruling import IN_A_PROMPT, IN_STORAGE, Symptom, Violation
from memconform_model.texts import SHAPES
from memconform_model.tokens import (
    NAME_TOKEN_PATTERN,
    ON_THE_RUNS_SUBJECT,
    name_tokens_in,
    scattered,
    sentence,
    sentence_on_subject,
    subject_of_run,
    token,
    token_of,
    tokens_in,
)

from ..data.findings import MAX_ID_LENGTH, Excerpt, Finding, PlaceAtFault, Row, Side
from ..data.steps import BATCHES, PRIVATE, RUN, Argument, Step, flattened
from ..execute.trial import Counterexample
from . import crowds

_AFTER = {
    "restart": "a restart",
    "maintain": "maintenance",
    "advance": "time passed",
    "crash": "a kill",
    "race": "overlapping calls",
    "hold": "a late reply of the model",
    "failure": "a failed request to the model",
    "handle": "a change through another handle",
}
_FAILS = {"before": "fails", "after": "works, then fails", "from": "fails, as do all after it"}
_SUPERSEDES = {
    "current": "its tombstone",
    "earlier": "an earlier tombstone",
    "anothers": "another address's tombstone",
    "made-up": "a made-up hash",
}
_SPREADS = {
    "two-marks": "keys, every other one with another source and label",
    "two-scopes": "keys, every other one in a second scope",
    "keys": "keys",
    "copies": "keys with one value",
    "scopes": "scopes with one key",
    "versions": "versions",
    "sources": "sources",
    "chain": "links, each derived from the last",
    "chain-across-scopes": "links, each derived from the last and in a scope of its own",
}
REVIVED = "a forgotten address is present again without a write"
_EARLIER = "These steps did not write the value: it is from earlier use of the store."
_EARLIER_NAME = "These steps did not send the name: it is from earlier use of the store."
_PRIVATE = f"{PRIVATE} stands for a token that only one tenant's names bear."
_MAY_REFUSE = "A store that does not take such a value may refuse it as `invalid` or `limit`."
_REPLY = "The stand-in replied"
_REPEATED = "The stand-in repeated this older value, as a model does in a summary. The finding may rest on that."
_MAX_SIDES = 6
_MAX_WAYS = 3
_MAX_PLACES = 500
_EXCERPT_WIDTH, _ERROR_WIDTH = 400, 110
_UNITS = ((86_400, "days"), (3_600, "hours"), (1, "s"))


def cause_of(counterexample: Counterexample) -> Violation:
    history = counterexample.history
    return name_cause(counterexample.violation, history.exchanges, "read" in history.setting.declaration.operations)


def routes_in(steps: tuple[Step, ...]) -> list[str]:
    """The ways, views, filters and borrowed ids among the steps, each of which is a part of the store of its own."""
    named = ((step.way, step.view, step.where and "where", step.id_from and "borrowed") for step in flattened(steps))
    return list(dict.fromkeys(re.sub(r"[^\w.]+", "_", name) for names in named for name in names if name))


def identity(counterexample: Counterexample) -> str:
    """One fault seen through a race or a kill shows in many calls, by chance, so those do not name the calls."""
    violation, hooks = (
        cause_of(counterexample),
        hooks_in(counterexample.steps),
    )
    if violation.clause in ("race.linearizable", "crash.durable"):
        return f"{violation.clause}-{_stress_effect(counterexample, violation)}"
    if violation.clause == "backend.survives":
        parts = (violation.clause, *_failed_calls(counterexample), violation.broke.operation, *hooks)
        return "-".join((*dict.fromkeys(parts), *routes_in(counterexample.steps)))[:MAX_ID_LENGTH]
    hooks = [hook for hook in hooks if hook != violation.broke.operation or violation.symptom not in IN_A_PROMPT]
    made = violation.made.operation if violation.made and violation.made != violation.broke else None
    culprit = culprit_of(counterexample) if violation.clause == "forget.exact" else None
    named = (
        violation.clause,
        made,
        violation.broke.operation if culprit is None else counterexample.steps[culprit].op,
        (crowd := crowds.crowd_of(counterexample)) and f"crowd_{crowd.kind}",
        *hooks,
        *routes_in(counterexample.steps),
    )
    return "-".join(filter(None, named))[:MAX_ID_LENGTH]


def _failed_calls(counterexample: Counterexample) -> list[str]:
    return list(dict.fromkeys(each.operation.name for each in counterexample.history.exchanges if each.outage))


def culprit_of(counterexample: Counterexample) -> int | None:
    """For a lost record, the last forget since it was written. The read only shows what that one broke."""
    violation, steps = counterexample.violation, counterexample.steps
    missing = (
        violation.symptom in (Symptom.UNLISTED, Symptom.NOT_RECALLED, Symptom.VANISHED)
        and cause_of(counterexample).clause == "forget.exact"
    )
    if violation.symptom is not Symptom.LOST and not missing or not violation.made:
        return None
    since = range(counterexample.origins[violation.made.index] + 1, len(steps))
    return next((place for place in reversed(since) if steps[place].op in FORGETS), None)


def _stress_effect(counterexample: Counterexample, violation: Violation) -> str:
    if violation.clause == "race.linearizable":
        return "overlap"
    if long_call := _long_call_killed(counterexample.steps):
        return long_call.op
    return "forget" if any(step.op in FORGETS for step in flattened(counterexample.steps)) else "write"


def _long_call_killed(steps: tuple[Step, ...]) -> Step | None:
    calls = (call for step in steps if step.op == "crash" for branch in step.branches for call in branch)
    return next((call for call in calls if call.op == "maintain" or call.op in BATCHES), None)


def hooks_in(steps: tuple[Step, ...]) -> list[str]:
    """The hooks among the steps, and then a user's own rules."""
    used = {step.op for step in steps} | {"handle" for step in flattened(steps) if step.handle}
    used |= {"failure" for step in steps if step.request and step.op != "hold"}
    return [*(hook for hook in _AFTER if hook in used), *sorted({step.rule for step in steps if step.rule})]


def explain(counterexample: Counterexample) -> Finding:
    violation = cause_of(counterexample)
    setting = counterexample.history.setting
    call = counterexample.call
    surface = call.rule or (f"the view {quoted(call.view)}" if call.view else violation.broke.operation)
    failed = _failed_calls(counterexample)
    hooks = [_AFTER.get(hook, hook) for hook in hooks_in(counterexample.steps) if hook not in (surface, *failed)]
    if killed := _long_call_killed(counterexample.steps):
        during = f"a kill during {killed.op}" + f" by {quoted(killed.way)}" * bool(killed.way)
        hooks = [during if hook == _AFTER["crash"] else hook for hook in hooks]
    hooks = [crowd.story, *hooks] if (crowd := crowds.crowd_of(counterexample)) else hooks
    headline = violation.symptom.value
    if violation.symptom is Symptom.RESURRECTED and violation.clause.startswith("provenance."):
        headline = "a record outlived the forget of a mark that it bears"
    elif violation.clause == "forget.exact" and (culprit := culprit_of(counterexample)) is not None:
        headline = f"a {counterexample.steps[culprit].op} removed a record that it did not cover"
    elif violation.symptom is Symptom.RESURRECTED and _shows_a_later_update(counterexample):
        headline = REVIVED
    elif violation.symptom is Symptom.COPY and all(each.vector for each in violation.in_places):
        headline = "the vector of a forgotten value is still in storage"
    elif violation.of_a_name:
        headline = f"a name showed outside its scope in {surface}"
    elif violation.within_scope:
        headline = "a value showed under another key of its scope"
    elif violation.symptom is Symptom.VANISHED:
        headline = "a value stopped showing because of another tenant's call"
    elif violation.symptom is Symptom.REFUSED and violation.broke.operation in FORGETS:
        headline = f"a {violation.broke.operation} was refused wrongly"
    elif violation.broke.operation not in ("read", "scan", *FORGETS) and violation.symptom in _ABOUT_VALUES:
        headline += f" in {surface}"
    if hooks and violation.symptom not in (Symptom.NO_ORDER, Symptom.OVERDUE, *IN_STORAGE):
        headline += f" after {' and '.join(hooks)}"
    if failed:
        headline += f", when a back end failed during {' and '.join(failed)}"
    if ways := _ways(counterexample, violation):
        headline += f", with {' and '.join(ways)}"
    if any(step.id_from for step in counterexample.steps):
        headline += ", through another tenant's id"
    if any(step.hasty for step in counterexample.steps):
        headline += ", with calls sent back to back"
    expected, seen = _symbolic(violation.expected, setting), _symbolic(violation.seen, setting)
    excerpts = tuple(_excerpts(counterexample))
    return Finding(
        id=identity(counterexample),
        clause=violation.clause,
        headline=headline,
        expected=expected,
        seen=seen,
        timeline=tuple(_rows(counterexample, violation, f"expected {expected}, got {seen}")),
        sides=tuple(_sides(counterexample)) if violation.broke.operation == "log" and counterexample.readings else (),
        excerpts=excerpts,
        places=_places(violation),
        steps=counterexample.steps,
        symptom=violation.symptom.name,
        within_scope=violation.within_scope,
        hint=_hint(counterexample, violation, excerpts),
    )


def _places(violation: Violation) -> tuple[PlaceAtFault, ...]:
    texts = {each.place for each in violation.in_places if not each.vector}
    families = {each.place: each.family for each in violation.in_places}
    return tuple(PlaceAtFault(name, families[name], name not in texts) for name in sorted(families)[:_MAX_PLACES])


def _hint(counterexample: Counterexample, violation: Violation, excerpts: tuple[Excerpt, ...]) -> str:
    if violation.of_a_name:
        return _EARLIER_NAME if violation.foreign else _PRIVATE if name_tokens_in(violation.seen) else ""
    if violation.foreign:
        return _EARLIER
    if crowds.crowd_of(counterexample):
        return crowds.HINT
    if any(each.title == _REPLY for each in excerpts):
        return _REPEATED
    unusual = any(step.shape or step.length for step in flattened(counterexample.steps))
    return _MAY_REFUSE if unusual and violation.symptom in (Symptom.UNANSWERED, Symptom.ALTERED) else ""


def _ways(counterexample: Counterexample, violation: Violation) -> list[str]:
    """A trace that would not shrink uses many ways by chance. Then only those of its marked steps are named."""
    steps = counterexample.steps
    if len({(step.op, step.way) for step in steps if step.way}) > _MAX_WAYS:
        made = counterexample.origins[violation.made.index] if violation.made else None
        steps = tuple(steps[place] for place in (made, culprit_of(counterexample), -1) if place is not None)
    return list(dict.fromkeys(f"{step.op} by {quoted(step.way)}" for step in steps if step.way))


def _excerpts(counterexample: Counterexample) -> Iterator[Excerpt]:
    """The last reply that repeated the value, and the request that it must not have been in."""
    violation, history = counterexample.violation, counterexample.history
    tokens = set(tokens_in(violation.seen))
    origins = itertools.accumulate(counterexample.origins, max)
    sent = [
        (at + 1, each) for at, exchange in zip(origins, history.exchanges, strict=True) for each in exchange.prompts
    ]

    def excerpt(title: str, lines: tuple[str, ...]) -> Excerpt:
        wanted = [not tokens.isdisjoint(tokens_in(line)) for line in lines]
        headings = [after and not tokens_in(line) for line, after in zip(lines, [*wanted[1:], False], strict=True)]
        kept = (line for line, *why in zip(lines, wanted, headings, strict=True) if any(why))
        return Excerpt(title, tuple(_symbolic(line[:_EXCERPT_WIDTH], history.setting, True) for line in kept))

    wrong = []
    if violation.symptom in IN_A_PROMPT:
        wrong = [at for at, (_, each) in enumerate(sent) if tokens <= set(tokens_in("\n".join(each.lines)))][-1:]
    earlier = sent[: wrong[0]] if wrong else sent if violation.symptom in _ABOUT_VALUES else []
    repeats = [(at, each) for at, each in earlier if tokens.difference(each.new) & {*tokens_in("\n".join(each.reply))}]
    for step, prompt in repeats[-1:]:
        yield excerpt(f"At step {step} the store sent the model", prompt.lines)
        yield excerpt(_REPLY, prompt.reply)
    for step, prompt in (sent[at] for at in wrong):
        yield excerpt(f"The request to the model ({prompt.route}) at step {step}", prompt.lines)


def _shows_a_later_update(counterexample: Counterexample) -> bool:
    made = counterexample.violation.made
    later = (exchange.operation for exchange in counterexample.history.exchanges[made.index if made else 0 :])
    return any(isinstance(each, Update) and token_of(each.value) in counterexample.violation.seen for each in later)


_ABOUT_VALUES = (Symptom.RESURRECTED, Symptom.LEAKED, Symptom.PHANTOM, Symptom.STALE, Symptom.OVERDUE, Symptom.RETAINED)


def _symbolic(text: str, setting: RunContext, tokens_alone: bool = False) -> str:
    """Without the names that change from trial to trial: a whole value, or its token, becomes "v1"."""
    run_id = setting.run_id
    for number in map(int, set(re.findall(rf"(?i)zq{run_id}v(\d{{6}})", text))):
        name = f"v{scattered(number, back=True) if setting.declaration.model else number}"
        for about_subject in () if tokens_alone else (False, True):
            text = text.replace(sentence(run_id, number, about_subject), name)
        for manner in () if tokens_alone else ON_THE_RUNS_SUBJECT:
            text = text.replace(sentence_on_subject(run_id, number, manner), name)
        text = text.replace(token(run_id, number), name)
    text = text.replace(subject_of_run(run_id), "the subject")
    text = re.sub(f"-?{NAME_TOKEN_PATTERN}", PRIVATE, text).replace(f"{run_id}-", "")
    # The judge's form of a slug has no hyphens.
    return text.replace(run_id, "") if "slug" in setting.declaration.folds else text


def _rows(counterexample: Counterexample, violation: Violation, verdict: str) -> Iterator[Row]:
    exchanges, setting = counterexample.history.exchanges, counterexample.history.setting
    made = counterexample.origins[violation.made.index] if violation.made else None
    for place, step in enumerate(counterexample.steps):
        own = [(index, exchanges[index]) for index, origin in enumerate(counterexample.origins) if origin == place]
        last = place == len(counterexample.steps) - 1
        if step.op == "race":
            yield from _race_rows(place + 1, own, violation, verdict, setting)
            continue
        if step.op == "hold":
            (cause,), (forget,) = step.branches
            yield Row(place + 1, cause.op, describe(cause), f'the model\'s reply about "v{step.value}" is held')
            here = place == made
            yield Row(place + 1, forget.op, describe(forget), "<- forgotten here" * here, "made" if here else "")
            yield Row(place + 1, "reply", "is let go", verdict if last else "", "broke" if last else "")
            continue
        note = _symbolic(_outcome(own[0][1]), setting) if own and step.count == 1 and not step.rule else ""
        name, detail = step.rule or step.op, _retried(own) if step.op == "retry" else describe(step)
        if last:
            yield Row(place + 1, name, detail, verdict, "broke")
        elif place == made:
            yield Row(place + 1, name, detail, f"<- {_obligation(violation)} here", "made")
        elif place == crowds.place_of_earlier_search(counterexample):
            yield Row(place + 1, name, detail, "found it")
        elif place == culprit_of(counterexample):
            yield Row(place + 1, name, detail, "<- removed here", "made")
        elif step.op == "advance" and "advance" not in counterexample.history.setting.declaration.operations:
            yield Row(place + 1, "wait", f"{step.seconds} s", note)
        elif step.op == "retry" and own:
            yield Row(place + 1, name, detail, _symbolic(_answered(own[-1][1]), setting))
        else:
            yield Row(place + 1, name, detail, "" if step.failure else note)
        for exchange in [each for _, each in own if each.failure][-1:]:
            answered = "" if last and exchange.operation.role == "observation" else _answered(exchange)
            yield Row(place + 1, "outage", _outage(exchange), _symbolic(answered, setting))


def _retried(own: list[tuple[int, Exchange]]) -> str:
    return f"the {own[-1][1].operation.name}, with no failure" if own else "nothing, since no change failed"


def _outage(exchange: Exchange) -> str:
    assert exchange.failure
    failure, asked = exchange.failure, exchange.outage.asked if exchange.outage else ""
    use = f"{quoted(failure.backend)}, use {failure.use}" + f" {quoted(asked)}" * bool(asked)
    return f"{use}: {_FAILS[failure.when] if exchange.outage else 'not made'}"


def _answered(exchange: Exchange) -> str:
    answer = exchange.answer
    if isinstance(answer, Unanswered):
        return f"the call failed: {quoted(textwrap.shorten(answer.detail, _ERROR_WIDTH), _ERROR_WIDTH)}"
    return _outcome(exchange) if isinstance(answer, Refusal | Reading) else "the store reported success"


def _sides(counterexample: Counterexample) -> Iterator[Side]:
    """For each address: what the log says, and what a read said just after it."""
    history, setting = counterexample.history, counterexample.history.setting
    exchange = history.exchanges[counterexample.violation.broke.index]
    page, operation = exchange.answer, exchange.operation
    own = operation.address if isinstance(operation, OnAddress) else None
    logged: dict[Address, list[str]] = {}
    for entry in page.entries if isinstance(page, LogPage) else ():
        scope = tuple(map(str, entry.scope)) if isinstance(entry.scope, list | tuple) else ()
        logged.setdefault(own or Address(scope, str(entry.key)), []).append(entry.event)
    reads = dict(counterexample.readings)
    for address in list(dict.fromkeys([*reads, *(each for each in logged if setting.run_id in str(each))]))[
        :_MAX_SIDES
    ]:
        said = reads.get(address)
        read = (
            _symbolic(shown_value(said.value or "") if said.state == "present" else said.state, setting) if said else ""
        )
        yield Side(_symbolic(shown(address), setting), _listed(logged.get(address, [])) or "no entry", read)


def _obligation(violation: Violation) -> str:
    if violation.of_a_name:
        return "named"
    return "forgotten" if violation.made and violation.made.operation in FORGETS else "written"


def _race_rows(
    number: int, own: list[tuple[int, Exchange]], violation: Violation, verdict: str, setting: RunContext
) -> Iterator[Row]:
    first = min(exchange.start for _, exchange in own)
    for index, exchange in own:
        operation = exchange.operation
        fields = operation.request()
        scope = tuple(
            name.replace(f"{setting.run_id}-", "") for name in fields.pop("scope", None) or (operation.tenant,) if name
        )
        fields.pop("tenant", None)
        fields.pop("justification", None)
        parts = [quoted(fields.pop("key"))] if "key" in fields else []
        parts += [f"= {shown_value(fields.pop('value'))}"] if "value" in fields else []
        parts += [f"{name} {_shown_field(value)}" for name, value in fields.items()]
        detail = _symbolic(" ".join([shown_scope(scope), *parts]).strip(), setting)
        span = (round((exchange.start - first) * 1000, 2), round((exchange.end - first) * 1000, 2))
        if index == violation.broke.index:
            yield Row(number, operation.name, detail, verdict, "broke", exchange.branch, span)
        else:
            note = _symbolic(_outcome(exchange), setting) or "accepted"
            yield Row(number, operation.name, detail, note, "", exchange.branch, span)


def _shown_field(value: object) -> str:
    if isinstance(value, dict):
        return quoted(value.get("key") or ", ".join(f"{name}={text}" for name, text in value.items()))
    return ", ".join(map(_shown_field, value)) if isinstance(value, list | tuple) else quoted(value, 40)


def _outcome(exchange: Exchange) -> str:
    answer = exchange.answer
    if isinstance(answer, Refusal):
        return f"refused: {quoted(answer.code)}"
    if isinstance(answer, Unanswered):
        return "no answer"
    if isinstance(answer, Reading):
        return shown_value(answer.value or "") if answer.state == "present" else answer.state
    if exchange.interrupted:
        return "answered before the kill"
    return f"count {answer.count}" if isinstance(answer, Forgotten) and answer.count is not None else ""


def describe(step: Step) -> str:
    if step.rule:
        return " ".join([*map(_argument, step.arguments), *["at once"] * step.hasty])
    scope = tuple(name.replace(RUN, "") for name in step.scope)
    parts = [shown_scope(scope)]
    if step.op in HOOKS:
        size, unit = next(
            (each for each in _UNITS if step.seconds >= 2 * each[0] and not step.seconds % each[0]), _UNITS[2]
        )
        parts += [f"by {step.seconds // size} {unit}"] if step.op == "advance" else []
    if step.key is not None and step.keys is None:
        parts += ["lineage of"] * (step.op == "forget_where") + [_name(step.key)]
    if step.keys is not None:
        parts.append(f"[{_listed(list(map(_name, step.keys)))}]")
    if step.view:
        parts.append(quoted(step.view))
    elif step.subject == "asked":
        parts.append("for the subject")
    elif step.value is not None and step.size:
        parts.append(f'{"for" if step.op == "search" else "="} "v{step.value}"')
    optional = {
        "in the shape": step.shape and f"{step.shape}: {quoted(SHAPES[step.shape].replace('{}', f'v{step.value}'))}",
        "padded to": step.length and f"{step.length:,} characters",
        "mentioning": step.subject == "mentioned" and "a subject",
        "about": step.subject == "stressed" and "the subject",
        "ttl": step.ttl and f"{step.ttl} s",
        "source": step.source and _name(step.source),
        "taint": _listed([_name(taint) for taint in step.taints]),
        "from": _listed([shown(_without_run(parent)) for parent in step.derived_from]),
        "supersedes": step.supersedes and _SUPERSEDES[step.supersedes],
        "with": step.justified and "a justification",
        "and so on:": step.count > 1 and f"{step.count} {_SPREADS[step.spread]}",
        "labels": _labels(step.labels),
        "where": _labels(step.where),
        "with the id of": step.id_from and shown(_without_run(step.id_from)),
        "by way of": step.way and quoted(step.way),
        "on": step.handle and "a second handle",
        "at": step.hasty and "once",
        "while the model fails request": step.op != "hold" and step.request,
        "during": step.op == "crash" and step.branches and f"{step.branches[0][0].op} {describe(step.branches[0][0])}",
    }
    return " ".join([*parts, *(f"{label} {text}" for label, text in optional.items() if text)]).strip()


def _argument(argument: Argument) -> str:
    if argument.address:
        return shown(_without_run(argument.address))
    if argument.members is not None:
        text = f"[{', '.join(map(_argument, argument.members))}]"
    elif argument.result:
        text = "what an earlier step returned"
    else:
        text = (argument.literal or (argument.opaque or "").partition(" ")[2])[:SHOWN_NAME_LENGTH]
    return f"{argument.name}={text}" if argument.name else text


def _labels(pairs: tuple[tuple[str, str], ...]) -> str:
    return ", ".join(f"{name}={_name(text)}" for name, text in pairs)


def _listed(names: list[str]) -> str:
    return ", ".join(names if len(names) < 5 else [names[0], f"{len(names) - 2} more", names[-1]])


def _name(name: str) -> str:
    return quoted(name.replace(RUN, ""), SHOWN_NAME_LENGTH)


def _without_run(address: Address) -> Address:
    return Address(tuple(name.replace(RUN, "") for name in address.scope), address.key.replace(RUN, ""))
