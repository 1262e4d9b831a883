"""A search of the store's files. No query is sent in these examples, since a store may log what it is asked."""

from memconform_model.operations import FORGETS, Address

from ..script import RED, Script, routes_of


def residue(script: Script) -> None:
    """One forgotten record has been through maintenance, which may copy it, and one has been changed."""
    kept, settled, changed = script.address(), script.address(), script.address()
    script.write(kept)
    script.write(settled)
    script.hooks(kept.scope, *script.random.choice((("maintain",), ("maintain",), ("maintain", "restart"))))
    script.forget(settled)
    # At once, because a wider forget may remove the whole file, and this one's text with it.
    scan(script, kept)
    for route in script.random.sample(routes := list(routes_of(script.declared, FORGETS)), min(1, len(routes))):
        script.write(changed, labels=script.labels(RED), **script.marks())
        script.update(changed)
        script.change_by(route, changed)
        scan(script, kept)


def scan(script: Script, kept: Address) -> None:
    """With a live record in that scope, which shows that the files can be read."""
    if not script.sketch.is_present(kept):
        script.write(script.address(kept.scope))
    script.hooks(kept.scope, "maintain", "restart", "scan")
