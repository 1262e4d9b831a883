"""A report as one HTML page, which has no script and loads nothing."""

from collections import Counter
from importlib.resources import files

import msgspec
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from memconform_model.clauses import wording

from ..data.findings import Row
from ..data.report import Report
from . import place_table, summary, text


def render_html(report: Report) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_visible
    )
    environment.filters |= {"prose": _prose, "one_line": text.one_line}
    template = environment.from_string(files(__package__).joinpath("page.html.jinja").read_text("utf-8"))
    return template.render(
        report=report,
        text=text,
        summary=summary,
        place_table=place_table,
        wording=wording,
        bar=_bar,
        tally=Counter(clause.status for clause in report.clauses),
        findings=sorted(report.findings, key=lambda each: text.label(each) != "FAIL"),
        declaration=msgspec.json.format(msgspec.json.encode(report.declaration)).decode(),
    )


def _visible(value: object) -> object:
    """Escaping leaves control characters, and those that reverse the direction of text."""
    return text.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _prose(sentence: str) -> Markup:
    """Sets what is between backticks as code."""
    parts = text.printable(sentence).split("`")
    if len(parts) % 2 == 0:
        parts = ["`".join(parts)]
    return Markup().join(
        Markup("<code>{}</code>").format(part) if place % 2 else part for place, part in enumerate(parts)
    )


def _bar(row: Row, rows: tuple[Row, ...]) -> tuple[float, float]:
    """Where a call starts and how long it lasts, in percent of the time of all the calls that it overlaps with."""
    assert row.span
    whole = max(other.span[1] for other in rows if other.span and other.step == row.step) or 1.0
    start, end = row.span
    return round(100 * start / whole, 1), round(100 * (end - start) / whole, 1)
