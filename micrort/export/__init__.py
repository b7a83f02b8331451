"""Writes C source: the engine, alone or with one model as constant data."""
