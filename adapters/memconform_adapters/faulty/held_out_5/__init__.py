"""A fifth set of faults written without sight of the suite, in stores that a model writes."""

from . import derived, failures, late_replies, prompts

MODULES = (prompts, derived, failures, late_replies)
