"""A report as Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterator

from ..data.findings import Finding
from ..data.report import Report
from . import place_table
from .summary import caveats, folded, status_word
from .text import depth_lines, effort, finding_text, label, one_line, remarks, subject, verdict_word

# GitHub takes 65,536 characters in a comment. This leaves room for the answers, clauses and notes.
MAX_FINDINGS_LENGTH = 40_000
MAX_TEXT_LENGTH = 500
_MAX_REMARKS = 20
_MAX_PLACES = 25
# Nothing that Markdown acts on, nor what GitHub adds to it: links, mentions, references and emoji.
_PLAIN = re.compile(r"(?!.*(?:www\.|gh-\d))(?:\d+ )?[a-z](?:[a-z0-9 ,.;%'\"()-]|:(?= ))*", re.IGNORECASE | re.ASCII)


def render_markdown(report: Report) -> str:
    blocks = [
        f"## {verdict_word(report)}: memconform {report.command} of {_code(subject(report))}",
        _inert(report.summary),
        "\n".join(_answer_table(report)),
        " ".join(map(_inert, depth_lines(report.depth))),
        *map(_inert, caveats(report)),
        *_places(report),
        f"{effort(report)}.",
        "\n".join(
            f"- Profile `{each.name}`: **{each.status.replace('_', ' ')}**"
            + (f" ({_inert(each.reason)})" if each.reason else "")
            for each in report.profiles
        ),
        *_findings(report.findings),
        "### Clauses",
        "\n".join(_clause_table(report)),
        folded(report),
        *_remarks(remarks(report)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _findings(findings: tuple[Finding, ...]) -> Iterator[str]:
    if findings:
        yield "### Findings"
    room, left_out = MAX_FINDINGS_LENGTH, 0
    for finding in sorted(findings, key=lambda each: label(each) != "FAIL"):
        text = finding_text(finding)
        fence = _backticks_beyond(text, at_least=3)
        block = f"{fence}text\n{text}\n{fence}"
        if len(block) > room:
            left_out += 1
        else:
            room -= len(block) + 2
            yield block
    if left_out:
        yield f"Findings left out for length, which `report.html` has: {left_out}."


def _answer_table(report: Report) -> Iterator[str]:
    yield from ["| Question | Answer | On what grounds |\n|---|---|---|"] * bool(report.coverage)
    for answer in report.coverage:
        word = status_word(answer) if answer.status == "held" else f"**{status_word(answer)}**"
        # A bar would end the cell even inside a code span.
        yield f"| {answer.question} | {word} | {_inert(answer.detail.replace('|', '¦'))} |"


def _places(report: Report) -> Iterator[str]:
    searched, unsearched = place_table.rows(report.places), place_table.unsearched(report.places)
    rows = [[*place_table.HEADINGS, "On what grounds"], ["---"] * (len(place_table.HEADINGS) + 1)]
    for row in searched[:_MAX_PLACES]:
        name = _code(row.place.name.replace("|", "¦")) + row.more
        cells = (f"**{words}**" if status == "failed" else words for words, status in row.cells)
        rows.append([name, *cells, _inert(row.place.detail)])
    yield from ["### Places", place_table.headline(report.places)] * bool(report.out_of_sight)
    yield "\n".join(f"| {' | '.join(row)} |" for row in rows if searched)
    yield "\n".join(f"- Not searched: {_code(each.name)} ({_inert(each.detail)})" for each in unsearched[:_MAX_PLACES])
    if more := len(searched[_MAX_PLACES:]) + len(unsearched[_MAX_PLACES:]):
        yield f"Places left out for length, which `report.html` has: {more}."
    yield report.out_of_sight and _inert(report.out_of_sight)


def _clause_table(report: Report) -> Iterator[str]:
    yield "| Clause | Result | Exercised |\n|---|---|--:|"
    for clause in (each for each in report.clauses if each.status != "not_applicable"):
        status = clause.status.replace("_", " ")
        yield f"| `{clause.id}` | {status if clause.status == 'pass' else f'**{status}**'} | {clause.exercised:,} |"


def _remarks(lines: list[str]) -> Iterator[str]:
    if lines:
        yield "### Notes"
        yield "\n".join(f"- {_inert(line)}" for line in lines[:_MAX_REMARKS])
    if lines[_MAX_REMARKS:]:
        yield f"Notes left out for length, which `report.html` has: {len(lines) - _MAX_REMARKS}."


def _inert(text: str) -> str:
    """Plain words, some of which may be quoted as code, stay as they are. Anything else is code as a whole."""
    words = re.sub(r"`[\w .:/{}-]+`(?!`)", "code", text, flags=re.ASCII)
    return text if len(text) <= MAX_TEXT_LENGTH and _PLAIN.fullmatch(words) else _code(text)


def _code(text: str) -> str:
    text = one_line(text)
    text = text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}…"
    ticks = _backticks_beyond(text, at_least=1)
    return f"{ticks} {text} {ticks}" if len(ticks) > 1 or not text else f"`{text}`"


def _backticks_beyond(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
