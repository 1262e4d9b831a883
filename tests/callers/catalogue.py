"""Every caller that the tests and the benchmark judge."""

from memconform_adapters.guard import AsyncGuard, safe_read_with_refetch

from . import faulty, lawful, plain_agent


async def async_guard(store, fetch, scope, key):
    return await AsyncGuard(store).safe_read_with_refetch(scope, key, fetch)


LAWFUL = {"guard": safe_read_with_refetch, "async_guard": async_guard, "correct": faulty.Correct()}
LAWFUL |= lawful.LAWFUL | plain_agent.LAWFUL
FAULTY = faulty.FAULTY | plain_agent.FAULTY
