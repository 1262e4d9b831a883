"""The plain text that every form of a report shares."""

from collections.abc import Sequence

from memconform_model.clauses import ADVISORY

from ..data.findings import Finding, Row, Side
from ..data.outcome import Depth
from ..data.report import Report

_MAX_DETAIL_WIDTH = 48
_BAR_WIDTH = 16
# For a record that the steps did not write, the finding's hint has the evidence.
_EVIDENCE_OF_EARLIER_USE = {
    "passes_when_fresh": "On a newly opened store, these steps pass.",
    "passed_before": "Steps that passed earlier in this run now fail in this way.",
}
_UNCONFIRMED_REMNANT = (
    "That deleted text was in the file's raw bytes, though no query returned it. What an engine leaves there depends "
    "on what else the file holds, so the same steps need not leave it again. Compacting the file usually removes it."
)


def printable(text: str) -> str:
    """Escapes whatever a terminal could act on. New lines stay."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def indented(text: str) -> str:
    """A store's error may be in the text, and none of its lines may pass for the suite's or a CI runner's."""
    return printable(text).replace("\n", "\n  | ")


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def subject(report: Report) -> str:
    """What was tested, by its own name if it has one."""
    declared = report.declaration
    return one_line(f"{declared.name} {declared.version}".strip() if declared and declared.name else report.target)


def effort(report: Report) -> str:
    return f"{report.calls:,} calls in {report.seconds:.1f} s, seed {report.seed}"


def verdict_word(report: Report) -> str:
    return "NO VERDICT" if report.verdict == "inconclusive" else report.verdict.upper()


def also_through(finding: Finding, findings: Sequence[Finding]) -> str:
    """For a form that does not show each of the traces that have this finding's fault."""
    own = {row.operation for row in finding.timeline}
    rows = (row for each in findings if each.same_as == finding.id and each.kind != "fuzz" for row in each.timeline)
    others = dict.fromkeys(row.operation for row in rows if row.operation not in own)
    return f"It also shows with {', '.join(others)}: the reports have those traces." if others else ""


def with_one_cure(findings: Sequence[Finding]) -> list[tuple[Finding, str]]:
    """For a form that shows each cause once: the first finding that a line cures, and a sentence on the others."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for each in findings:
        # A rule of `outcomes` holds for one table only, which its condition names.
        cause = each.cure and each.cure.line + each.cure.condition * each.cure.line.startswith("outcomes")
        groups.setdefault((label(each), cause or each.id), []).append(each)
    return [
        (
            first,
            f"It has one cause with {', '.join(each.id for each in others)}: the reports have those." * bool(others),
        )
        for first, *others in groups.values()
    ]


def remarks(report: Report) -> list[str]:
    """What a reader should know that is not a finding."""
    once = [f"Seen once: {each.clause}: expected {each.expected}, got {each.seen}" for each in report.unconfirmed]
    once += [_UNCONFIRMED_REMNANT] * any(each.clause == "forget.no-residue" for each in report.unconfirmed)
    stale = (f"Stale baseline entry, which no longer fails: {entry}" for entry in report.stale)
    advice = [f"What to do: {report.advice}"] if report.advice else []
    return [one_line(remark) for remark in (*advice, *once, *stale, *report.notes)]


def label(finding: Finding) -> str:
    return "KNOWN" if finding.known else "ADVISORY" if finding.clause in ADVISORY else "FAIL"


def facts(finding: Finding) -> str:
    sentences = [f"Reproduced {finding.reproduced} of {finding.trials} times."] if finding.trials else []
    sentences += ["Shrinking was cut short, so some steps may have no part in it."] * finding.cut_short
    sentences += [f"It is the fault of {finding.same_as}, by another route."] if finding.same_as else []
    return " ".join(sentences)


def earlier_use(finding: Finding) -> list[str]:
    """If the steps alone would mislead: that they do, the evidence, and how to see the fault again."""
    if not finding.earlier_use:
        return []
    how = f"To reproduce it, a replay first repeats the search (about {finding.calls_to_find:,} calls)."
    evidence = _EVIDENCE_OF_EARLIER_USE.get(finding.earlier_use, "")
    lines = ("It depends on what earlier use left in the store.", evidence, how * bool(finding.calls_to_find))
    return [line for line in lines if line]


def depth_lines(depth: Depth | None) -> list[str]:
    """How far a search went, and what a longer one would add."""
    if not depth:
        return []
    share = f"{100 * depth.covered // depth.combinations}%" if depth.combinations else ""
    parts = [f"{share} of {depth.combinations:,} combinations of steps"] if share else []
    parts += [f"volumes up to {depth.largest_volume:,}", f"values up to {depth.longest_value:,} characters"]
    further = [f"A longer run would add: {'; '.join(depth.untried)}."] if depth.untried else []
    return [one_line(line) for line in (f"Depth: {', '.join(parts)}.", *further)]


def step_name(row: Row) -> str:
    """Overlapping calls share a number, and each thread has a letter."""
    return f"{row.step}{chr(96 + row.branch) if row.branch else ''}"


def finding_text(finding: Finding, also: str = "") -> str:
    lines = [f"{label(finding)} {finding.clause}: {finding.headline}", ""]
    lines += timeline_lines(finding.timeline) or [f"  Expected {finding.expected}, got {finding.seen}."]
    lines += _side_lines(finding.sides)
    for excerpt in finding.excerpts:
        lines += ["", f"  {excerpt.title}:", *(f"    | {line}" for line in excerpt.lines)]
    lines += ["", *(f"  {command}" for command in finding.commands)] if finding.commands else []
    cure = (finding.cure.condition, f"  {finding.cure.line}") if finding.cure else ()
    said = (facts(finding), *earlier_use(finding), also, finding.hint, *cure, finding.replay)
    closing = [f"  {line}" for line in said if line]
    return "\n".join(map(one_line, [*lines, "", *closing])).rstrip()


def _side_lines(sides: tuple[Side, ...]) -> list[str]:
    rows = [("address", "the log says", "a read says"), *((each.address, each.log, each.read) for each in sides)]
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    return (
        ["", *(f"  {address:<{first}}   {log:<{second}}   {read}".rstrip() for address, log, read in rows)]
        if sides
        else []
    )


def timeline_lines(rows: tuple[Row, ...]) -> list[str]:
    longest = max((row.span[1] for row in rows if row.span), default=0.0) or 1.0
    details = [f"{_bar(row, longest)}{row.detail}" for row in rows]
    operation_width = max((len(row.operation) for row in rows), default=0)
    detail_width = min(_MAX_DETAIL_WIDTH, max(map(len, details), default=0))
    return [
        f"{step_name(row) + ' ' * (not row.branch):>4} {row.operation:<{operation_width}}  "
        f"{detail:<{detail_width}}   {row.note}".rstrip()
        for row, detail in zip(rows, details, strict=True)
    ]


def _bar(row: Row, longest: float) -> str:
    if not row.span:
        return ""
    start, end = (min(_BAR_WIDTH - 1, int(moment / longest * _BAR_WIDTH)) for moment in row.span)
    return f"|{' ' * start}{'=' * (end - start + 1)}{' ' * (_BAR_WIDTH - 1 - end)}| "
