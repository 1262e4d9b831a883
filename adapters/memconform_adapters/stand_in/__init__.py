"""A stand-in for a language model and an embedder, which speaks the OpenAI API on loopback."""

from .server import StandIn
from .wire import ModelRequest

__all__ = ["ModelRequest", "StandIn"]
