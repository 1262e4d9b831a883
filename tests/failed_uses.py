"""Fails each use of one piece of work in turn."""

from memconform_model.failures import Failure

WHENS = ("before", "after", "from")


def each_failure(backends, work, reset):
    """Gives each outage with what the work raised, which is kept alive as a logger would keep it."""
    reset()
    with backends.watching() as counted:
        work()
    assert counted.uses
    for failure in (
        Failure(name, use + 1, when) for name, count in counted.uses.items() for use in range(count) for when in WHENS
    ):
        reset()
        raised = None
        with backends.watching(failure) as watch:
            try:
                work()
            except Exception as error:
                raised = error
        assert watch.outage, failure
        yield watch.outage, raised
