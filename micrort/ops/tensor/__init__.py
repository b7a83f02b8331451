"""Operators that pick, move or reshape elements."""
