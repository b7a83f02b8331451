"""Branches, and operators whose results' shapes depend on data."""
