"""The scoreboard's rows and their known faults, from one file for each vendor in stores/."""

import re
from pathlib import Path
from typing import Annotated

import msgspec

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parents[1]
_THREAD = r"https://github\.com/([\w.-]+/[\w.-]+)/(?:issues|pull)/(\d+)"


class Row(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    #: What `memconform check` is given.
    target: str
    #: `memconform` for a store of this project.
    package: str
    version: str
    #: Where a server comes from: pip, npm, conda or debian. Empty for a library, which is installed beside memconform.
    server: str = ""
    #: The extra of memconform that it needs, if that is not named after the target.
    extra: str = ""
    also: tuple[str, ...] = ()
    #: Packages of conda-forge whose programs a server from pip needs.
    programs: tuple[str, ...] = ()
    python: str = ""
    options: tuple[str, ...] = ()
    fuzzed: bool = False
    #: The budget of its `check`.
    calls: int = 3_000
    #: How the adapter uses the store, in a sentence or two, where another use might give other results.
    used_as: str = ""
    #: Places that keep an erased user's name and none of their text. That is no fault, but every run must note them.
    names_left: tuple[str, ...] = ()
    #: An earlier release, kept to show that a fault is found in it and is not found once fixed.
    earlier: bool = False
    #: It pins a dependency below memconform's bound, so it is installed afterwards, over what is there.
    conflicts: bool = False


class Fault(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Something that has been reproduced without the suite. A finding belongs to the first fault that matches it."""

    rows: tuple[str, ...]
    title: str
    #: A regular expression for the start of a finding's id.
    finding: str
    #: The test that shows it with the vendor's API alone.
    reproduction: str
    #: A sentence each, about the reproduction, for the vendor's tracker.
    expected: str = ""
    got: str = ""
    #: A regular expression to look for in a finding's steps.
    steps: str = ""
    #: What the vendor's documentation says, if it covers this behaviour.
    documented: str = ""
    #: The setting that it needs, if it does not show under the vendor's defaults.
    needs: str = ""
    #: The address of an issue or pull request about the same behaviour, in the vendor's own repository on GitHub.
    issue: Annotated[str, msgspec.Meta(pattern=f"^({_THREAD})?$")] = ""
    #: The questions that it bears on. None of them shows as held after a run that missed it.
    questions: tuple[str, ...] = ()
    #: Every run must find it, if its budget is at least `from_calls`.
    always: bool = False
    from_calls: int = 0

    @property
    def issue_link(self):
        """In Markdown."""
        return re.sub(_THREAD, r"[\1#\2](\g<0>)", self.issue)

    def explains(self, finding):
        return bool(re.match(self.finding, finding["id"]) and re.search(self.steps, "\n".join(finding["steps"])))


class _Vendor(msgspec.Struct, forbid_unknown_fields=True):
    row: tuple[Row, ...]
    fault: tuple[Fault, ...] = ()


_VENDORS = [msgspec.toml.decode(path.read_bytes(), type=_Vendor) for path in sorted(FOLDER.glob("stores/*.toml"))]
ROWS = {row.name: row for vendor in _VENDORS for row in vendor.row}
FAULTS = [fault for vendor in _VENDORS for fault in vendor.fault]


def faults_of(name):
    return [fault for fault in FAULTS if name in fault.rows]


def findings_in(result):
    return [finding for run in result["runs"].values() for finding in run["findings"]]


def fault_of(name, finding, result):
    """A trace that shows another finding's fault by a further route belongs where that one does."""
    finding = next((each for each in findings_in(result) if each["id"] == finding.get("same_as")), finding)
    return next((fault for fault in faults_of(name) if fault.explains(finding)), None)


def unexplained(name, result):
    return [finding for finding in findings_in(result) if not fault_of(name, finding, result)]


def not_found(name, result):
    found = {fault_of(name, finding, result) for finding in findings_in(result)}
    return [fault for fault in faults_of(name) if fault not in found]


def not_noted(name, result):
    return [place for place in ROWS[name].names_left if place not in result["runs"]["check"].get("names_left", ())]


def missed(name, result):
    budget = result["runs"]["check"]["budget"]
    return [fault for fault in not_found(name, result) if fault.always and budget >= fault.from_calls]
