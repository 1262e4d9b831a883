"""What a factory is given as `unreliable`: back ends whose uses the suite counts, and can fail."""

from .backends import Backends
from .watch import BackendFailure, Watch

__all__ = ["BackendFailure", "Backends", "Watch"]
