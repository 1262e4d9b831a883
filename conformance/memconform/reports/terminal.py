"""Progress and the summary on a terminal, or as plain lines in a log."""

import math
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from memconform_adapters.withholding import show_withheld
from memconform_model.coverage import Answer
from memconform_model.profiles import about_absence

from ..data import events
from ..data.findings import Finding
from ..data.report import PlaceResult, Report
from . import place_table
from .summary import caveats, folded, status_word
from .text import (
    also_through,
    depth_lines,
    effort,
    finding_text,
    indented,
    label,
    one_line,
    remarks,
    subject,
    verdict_word,
    with_one_cure,
)

_STYLES = {"pass": "green", "fail": "bold red", "not_exercised": "yellow", "inconclusive": "bold yellow"}
_STYLES |= {"held": "green", "failed": "bold red", "not_offered": "yellow", "kept": "yellow"}
_LOG_INTERVAL = 10.0
# With fewer columns, the grounds of an answer go below it.
_WIDE = 120
# A longer name has a line of its own.
_PLACE_WIDTH = 37
_MAX_PLACES = 20
# Before this share of the budget is spent, the pace says little.
_TELLING_FRACTION = 0.02
_LONG_SECONDS = 300


def log_line(text: str) -> None:
    print(one_line(text), file=sys.stderr, flush=True)


class _Pace:
    def __init__(self) -> None:
        self._started = self._last = time.monotonic()
        self._fraction, self._calls = 0.0, 0
        self.found: set[str] = set()

    def describe(self, progress: events.Progress) -> str:
        now, fraction = time.monotonic(), progress.fraction
        if fraction < self._fraction / 2:  # A further search has begun.
            self._started = now
        elif fraction == self._fraction > 0 and progress.calls > self._calls:  # Shrinking says nothing of the pace.
            self._started += now - self._last
        self._last, self._calls = now, progress.calls
        self._fraction, text = fraction, f"{progress.calls:,} calls, {len(self.found)} findings"
        if (done := fraction - progress.resumed) < _TELLING_FRACTION or fraction >= 1 or now == self._started:
            return text
        left = (now - self._started) * (1 - fraction) / done
        advice = f". {progress.advice}" if progress.advice and left > _LONG_SECONDS else ""
        return f"{text}, about {f'{math.ceil(left)} s' if left < 100 else f'{left / 60:,.0f} min'} left{advice}"


class _Log:
    def __init__(self) -> None:
        self._last, self._pace = time.monotonic(), _Pace()

    def show(self, event: events.Event) -> None:
        match event:
            case events.Traffic(text):
                log_line(text)
            case events.Found(finding):
                self._pace.found.add(finding.id)
                log_line(f"found {finding.id}")
            case events.Progress(fraction):
                text = self._pace.describe(event)
                if time.monotonic() - self._last > _LOG_INTERVAL:
                    self._last = time.monotonic()
                    searching = "" if event.searched is None else f". Searching storage: {event.searched:.0%}"
                    log_line(f"{fraction:.0%}: {text}{searching}")


class _Bar:
    def __init__(self, bar: Progress) -> None:
        self._bar, self._task, self._pace = bar, bar.add_task("starting", total=1.0), _Pace()
        self._storage = bar.add_task("searching storage", total=1.0, visible=False)

    def show(self, event: events.Event) -> None:
        match event:
            case events.Found(finding):
                self._pace.found.add(finding.id)
            case events.Progress(fraction):
                self._bar.update(self._task, completed=fraction, description=self._pace.describe(event))
                if event.searched is None:
                    self._bar.reset(self._storage, visible=False)
                else:
                    self._bar.update(self._storage, completed=event.searched, visible=True)


@contextmanager
def showing_progress(verbose: bool = False) -> Iterator[events.Listener]:
    console = Console(stderr=True)
    if verbose:
        show_withheld(log_line)
    if verbose or not sys.stderr.isatty():
        yield events.Listener(_Log().show, wants_traffic=verbose)
        return
    with Progress(
        BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}"), console=console, transient=True
    ) as bar:
        yield events.Listener(_Bar(bar).show)


def print_finding(finding: Finding, also: str = "") -> None:
    first, _, rest = finding_text(finding, also).partition("\n")
    _print(Text(first, "yellow" if finding.known else "bold red"))
    _print(Text(rest + "\n"))


def print_answers(answers: Sequence[Answer], explained: Collection[str] | None = None) -> None:
    """The grounds are given for all, or for the statuses in `explained`."""
    width = max(len(each.question) for each in answers)
    beside = Console().width >= _WIDE or not Console().is_terminal and explained is None
    for answer in answers:
        line = Text.assemble(f"  {answer.question:>{width}} ", (status_word(answer), _STYLES[answer.status]))
        if explained is None or answer.status in explained:
            line.append(" " * (15 - len(answer.status)) if beside else "\n      ")
            line.append(one_line(answer.detail), "dim")
        _print(line)


def print_places(places: Sequence[PlaceResult], out_of_sight: str, most: int | None = None) -> None:
    """The table of those that were searched, and below it what was not. With `most`, no more of each than that."""
    searched, unsearched = place_table.rows(places), place_table.unsearched(places)
    rows = [(one_line(each.place.name) + each.more, *each.cells) for each in searched[:most]]
    width = min(_PLACE_WIDTH, max((len(name) for name, *_ in rows), default=0))
    width = max(width, len(place_table.HEADINGS[0]))
    headings = (place_table.HEADINGS[0], *((each, "") for each in place_table.HEADINGS[1:]))
    for name, *cells in [headings, *rows] if rows else ():
        line = Text(f"  {name:<{width}}" if len(name) <= width else f"  {name}\n  {'':<{width}}")
        for words, status in cells:
            line.append(f"  {words:<{place_table.CELL_WIDTH}}", _STYLES.get(status, "dim"))
        line.rstrip()
        _print(line)
    lines = [f"Not searched: {each.name} ({each.detail})." for each in unsearched[:most]]
    if more := len(searched) + len(unsearched) - len(rows) - len(lines):
        lines.append(f"Places left out here, which -v and the reports have: {more:,}.")
    for text in lines:
        _print(Text(one_line(text), "yellow"))
    if out_of_sight:
        _print(Text(f"{one_line(out_of_sight)}\n", "dim"))


def print_report(report: Report, verbose: bool = False) -> None:
    """On one screen, unless `verbose`. The verdict is the last line."""
    summary = indented(report.summary)
    if report.exit_status == 2:
        print(f"Error: {summary.removeprefix('The run ended early: ')}", file=sys.stderr)
        return
    _print(Text(f"{subject(report)}: {effort(report)}\n", "bold"))
    if verbose:
        for finding in report.findings:
            print_finding(finding)
    else:
        for finding, alike in with_one_cure([each for each in report.findings if not each.same_as]):
            print_finding(finding, f"{also_through(finding, report.findings)} {alike}".strip())
    if report.calls or report.findings:
        (_print_in_full if verbose or not report.coverage else _print_briefly)(report)
    # What an absence means follows from the declaration, and is the same in every run.
    standing = () if verbose or not report.declaration else about_absence(report.declaration)
    for remark in (each for each in remarks(report) if each not in standing):
        _print(Text(remark))
    _print(Text.assemble((verdict_word(report), _STYLES[report.verdict]), f": {summary}"))


def _print_briefly(report: Report) -> None:
    offered = [each for each in report.coverage if each.status != "not_offered"]
    # Beside a finding, or after an early end, the reason for no answer is plain to see.
    fails = any(label(each) == "FAIL" for each in report.findings)
    plain = fails or len({each.detail for each in offered if each.status != "failed"}) == 1 < len(offered)
    if offered:
        print_answers(offered, ("kept",) if plain else ("kept", "not_exercised"))
    if report.out_of_sight:
        _print(Text())
        print_places(report.places, report.out_of_sight, _MAX_PLACES)
    lacking = ", ".join(each.id for each in report.coverage if each not in offered)
    # Beside a failure, how much further the run could have gone is of little use.
    lines = [
        *depth_lines(None if fails else report.depth),
        *[f"Not offered: {lacking}."] * bool(lacking),
        *caveats(report),
    ]
    for status in ("earned", "incomplete") if report.profiles and not fails else ():
        if names := [each.name for each in report.profiles if each.status == status]:
            lines.append(f"Profiles {status}: {', '.join(names)}.")
    _print(Text("\n".join(lines) + "\n" * bool(lines)))


def _print_in_full(report: Report) -> None:
    if report.coverage:
        print_answers(report.coverage)
        _print(Text("".join(f"\n{line}\n" for line in caveats(report)), "bold"))
    print_places(report.places, report.out_of_sight)
    for clause in (each for each in report.clauses if each.status != "not_applicable"):
        status = (f"{clause.status.replace('_', ' '):<16}", _STYLES[clause.status])
        _print(Text.assemble(f"  {clause.id:<29}", status, (_how_often(clause.exercised), "dim")))
    _print(Text(f"  {line}\n" if (line := folded(report)) else "", "dim"))
    for line in depth_lines(report.depth):
        _print(Text(line))
    for profile in report.profiles:
        reason = f" ({one_line(profile.reason)})" if profile.reason else ""
        _print(Text(f"Profile {profile.name}: {profile.status.replace('_', ' ')}{reason}"))


def _how_often(count: int) -> str:
    return {0: "", 1: f"{'once':>12}"}.get(count, f"{count:>7,} times")


def _print(text: Text) -> None:
    Console(soft_wrap=True).print(text)
