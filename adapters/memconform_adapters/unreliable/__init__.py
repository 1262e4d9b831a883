"""What a factory is given as `unreliable`: back ends whose uses the suite counts, and can fail."""

from .backends import Backends
from .raising import BackendFailure
from .watch import Watch

__all__ = ["BackendFailure", "Backends", "Watch"]
