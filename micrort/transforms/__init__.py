"""Graph → Graph, at the user's request."""

from micrort.transforms.binding import Bound, bind

__all__ = ["Bound", "bind"]
