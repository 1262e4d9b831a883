"""Faults that leave forgotten text in a backup. Every answer of these stores is correct."""

from collections.abc import Sequence
from pathlib import Path

from .application import CHAT, Application
from .fault import Fault


class BackupsAreNotRewritten(Fault, Application, name="backups-are-not-rewritten", breaks="storage.forgets"):
    """The nightly job keeps four compressed dumps, and an erase leaves them as they are."""

    declaration = CHAT

    def backups_to_rewrite(self) -> Sequence[Path]:
        return []


class OlderBackupsStay(Fault, Application, name="only-the-latest-backup-is-rewritten", breaks="storage.forgets"):
    """An erase takes the user out of the latest dump, and not out of those before it."""

    declaration = CHAT

    def backups_to_rewrite(self) -> Sequence[Path]:
        return super().backups_to_rewrite()[-1:]
