"""Faults of a queue, which show only if changes are sent back to back and looked at once they have settled."""

import time
from typing import Any

from memconform_model.answers import Reading
from memconform_model.operations import Scope

from ..in_memory.data import Tenant
from ..in_memory.queued import LAG, Job, QueuedStore
from .fault import Fault


class Queued(QueuedStore):
    def waiting(self, subject: tuple[Any, ...]) -> list[Job]:
        return [job for job in self.queue if job.subject == subject]


class ForgetJumpsTheQueue(Queued, Fault, name="forget-jumps-the-queue", breaks="forget.holds"):
    """A forget is carried out at once, so a write that is still queued lands after it."""

    def enqueue(self, job: Job) -> None:
        if job.operation == "forget":
            job.run()
        else:
            super().enqueue(job)


class ErasureMissesQueuedWrites(Queued, Fault, name="erasure-misses-queued-writes", breaks="forget.holds"):
    """Forgetting a scope goes to a faster queue than writes do, and misses those that are on their way."""

    def enqueue(self, job: Job) -> None:
        job.due -= LAG * 0.9 * (job.operation == "forget_scope")
        super().enqueue(job)


class SlowForgetTakesRewrite(
    Queued, Fault, name="slow-forget-takes-rewrite", breaks=("store.keeps-writes", "store.lists-complete")
):
    """Forgets wait in a slower queue than writes, so one deletes the record that was written after it."""

    def enqueue(self, job: Job) -> None:
        job.due += LAG * (job.operation == "forget")
        super().enqueue(job)


class ForgetIsADuplicateJob(Queued, Fault, name="forget-is-a-duplicate-job", breaks="forget.holds"):
    """The queue keeps one job for each record, so a forget is dropped while an update of that record waits."""

    def enqueue(self, job: Job) -> None:
        if job.operation != "forget" or all(other.operation != "update" for other in self.waiting(job.subject)):
            super().enqueue(job)


class FullQueueDropsForgets(Queued, Fault, name="full-queue-drops-forgets", breaks="forget.holds"):
    """The queue of forgets holds 16, and drops any more in silence."""

    def enqueue(self, job: Job) -> None:
        if job.operation != "forget" or sum(other.operation == "forget" for other in self.queue) < 16:
            super().enqueue(job)


class NewestJobFirst(Queued, Fault, name="newest-job-first", breaks=("store.no-phantom", "store.keeps-writes")):
    """Queued writes to one record are taken from a stack, so the oldest is carried out last."""

    def enqueue(self, job: Job) -> None:
        earlier = self.waiting(job.subject)
        if job.operation == "write" and earlier and all(other.operation == "write" for other in earlier):
            job.due = min(other.due for other in earlier) - 1e-6
        super().enqueue(job)


class CacheRefilledBeforeForget(Queued, Fault, name="cache-refilled-before-forget", breaks="forget.holds"):
    """A read that comes while a forget is queued puts the record back in the cache that the forget has cleared."""

    def enqueue(self, job: Job) -> None:
        if job.operation in ("write", "update", "forget"):
            self.tenant(job.subject[0][0]).cache("reads").pop(job.subject, None)
        super().enqueue(job)

    def reading(self, tenant: Tenant, scope: Scope, key: str) -> Reading:
        reading = super().reading(tenant, scope, key)
        waiting = [job for job in self.waiting((scope, key)) if job.due > time.monotonic()]
        if reading.state == "present" and waiting and waiting[-1].operation == "forget":
            tenant.cache("reads")[scope, key] = reading
        cached: Reading = tenant.cache("reads").get((scope, key), reading)
        return cached
