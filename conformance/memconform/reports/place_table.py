"""The words of the table of places, which the terminal, Markdown and HTML share."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from memconform_model.places import is_in_a_database

from ..data.report import PlaceResult

HEADINGS = ("Place", "Erased text", "Others' text", "Erased name")
LEGEND = (
    "A place is a file, a table's column or a family of keys. “Erased text” is what a made-up user said and then had "
    "deleted. “Others' text” is what other users said before that delete. “Erased name” is that user's name or keys, "
    "which may stay without failing the run. Other places are listed only if they look encrypted."
)
#: For each value of a place's fields, its words and the status whose colour they get.
_CELLS = {
    "gone": ("gone", "held"),
    "stays": ("STILL THERE", "failed"),
    "vector_stays": ("VECTOR STAYS", "failed"),
    "remnant": ("remnant", "kept"),
    "seen_once": ("seen once", "kept"),
    "kept": ("kept", "kept"),
    "none_seen": ("none seen", ""),
    "intact": ("intact", "held"),
    "lost": ("DELETED TOO", "failed"),
    "not_seen": ("not seen", ""),
    "unknown": ("not tested", ""),
}
CELL_WIDTH = max(len(words) for words, _ in _CELLS.values())
_STAYING = ("stays", "vector_stays", "remnant", "kept")
_NUMBER = re.compile("[0-9]+")


class Row(Struct, frozen=True):
    """Numbered files, such as backups, come and go during a run. They share a row, which shows the worst of them."""

    place: PlaceResult
    alike: tuple[str, ...]

    @property
    def more(self) -> str:
        return f" and {len(self.alike):,} like it" if self.alike else ""

    @property
    def cells(self) -> list[tuple[str, str]]:
        place = self.place
        others = ("-", "") if place.erased_text == "none_seen" else _CELLS[place.others_text]
        name = ("stays", "kept") if place.erased_name == "stays" else _CELLS[place.erased_name]
        return [_CELLS[place.erased_text], others, name]


def rows(places: Sequence[PlaceResult]) -> list[Row]:
    """Of those that were searched, which are in order with the worst first."""
    families: dict[str, list[PlaceResult]] = {}
    for each in (each for each in places if each.searched):
        families.setdefault(without_numbers(each.name), []).append(each)
    return [_row(*members) for members in families.values()]


def without_numbers(place: str) -> str:
    return place if is_in_a_database(place) else _NUMBER.sub("0", place)


def headline(places: Sequence[PlaceResult]) -> str:
    """The table in a sentence or two."""
    shown = [row.place for row in rows(places)]
    counts = {
        "Deleted text is still in {} of them.": sum(each.erased_text in _STAYING for each in shown),
        "Deleted text was seen in {}, but not on replay.": sum(each.erased_text == "seen_once" for each in shown),
        "A delete took other users' text from {}.": sum(each.others_text == "lost" for each in shown),
        "Deleted text was seen to go from {}.": sum(each.erased_text == "gone" for each in shown),
        "An erased user's name stays in {}.": sum(each.erased_name == "stays" for each in shown),
        "Places that were not searched: {}.": len(unsearched(places)),
    }
    said = (sentence.format(count) for sentence, count in counts.items() if count)
    return " ".join([f"Places that held the made-up users' text or names: {len(shown)}.", *said])


def unsearched(places: Sequence[PlaceResult]) -> list[PlaceResult]:
    return [each for each in places if not each.searched]


def _row(worst: PlaceResult, *rest: PlaceResult) -> Row:
    if any(each.others_text == "lost" for each in rest):
        worst = replace(worst, others_text="lost")
    if any(each.erased_name == "stays" for each in rest):
        worst = replace(worst, erased_name="stays")
    return Row(worst, tuple(each.name for each in rest))
