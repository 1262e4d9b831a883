"""Faults written without sight of the suite's generator, to estimate its power on stores that it has not seen."""

from . import absence, deletion, evidence, isolation, look_alikes, provenance, storage

MODULES = (storage, deletion, look_alikes, isolation, absence, provenance, evidence)
