"""The version of the package, and of the C library."""

__version__ = "0.2.0"
