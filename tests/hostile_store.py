"""A store whose name, values and errors try to be more than text."""

from msgspec.structs import replace

from memconform.in_memory.declarations import PLAIN
from memconform.in_memory.store import MemoryStore

ATTACKS = (
    "</title><script>document.title='pwned'</script><img src=x onerror=alert(1)>",
    "\x1b[2J\x1b]0;pwned\x07\x9b31m\x00\r\u202e\ufffe",
    ']]><testcase name="pwned"/><!--',
    "\n```\n# pwned\n| a | b |\n![x](x.png) [x](javascript:alert(1)) @pwned `",
    "$(touch pwned); `touch pwned` '\" [bold]{{ 7*7 }}[/x]",
    "\nPASS: pwned\n::error::pwned",
)
HOSTILE = "".join(ATTACKS)


class HostileName(MemoryStore):
    """Conforms."""

    declaration = replace(PLAIN, name=HOSTILE, version=HOSTILE)


class Hostile(HostileName):
    def read(self, scope, key):
        reading = super().read(scope, key)
        return replace(reading, value=HOSTILE) if reading.value else reading

    def forget_scope(self, scope):
        raise RuntimeError(HOSTILE)


def broken():
    raise RuntimeError(HOSTILE)
