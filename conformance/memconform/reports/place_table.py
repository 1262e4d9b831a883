"""The words of the table of places, which the terminal, Markdown and HTML share."""

from collections.abc import Sequence

from ..data.report import PlaceResult

HEADINGS = ("Place", "Erased text", "Others' text", "Erased name")
LEGEND = (
    "A place is a file, a table's column or a family of keys. “Erased text” is what a made-up user said and then had "
    "deleted. “Others' text” is what other users said before that delete. “Erased name” is that user's name or keys, "
    "which may stay without failing the run. Places that never held any of these are not listed."
)
#: For each value of a place's fields, its words and the status whose colour they get.
_CELLS = {
    "gone": ("gone", "held"),
    "stays": ("STILL THERE", "failed"),
    "vector_stays": ("VECTOR STAYS", "failed"),
    "remnant": ("remnant", "kept"),
    "kept": ("kept", "kept"),
    "intact": ("intact", "held"),
    "lost": ("DELETED TOO", "failed"),
    "not_seen": ("not seen", ""),
    "unknown": ("not tested", ""),
}
CELL_WIDTH = max(len(words) for words, _ in _CELLS.values())


def split(places: Sequence[PlaceResult]) -> tuple[list[PlaceResult], list[PlaceResult]]:
    """Those that were searched, and the rest."""
    return [each for each in places if each.searched], [each for each in places if not each.searched]


def cells(place: PlaceResult) -> list[tuple[str, str]]:
    name = ("stays", "kept") if place.erased_name == "stays" else _CELLS[place.erased_name]
    return [_CELLS[place.erased_text], _CELLS[place.others_text], name]
