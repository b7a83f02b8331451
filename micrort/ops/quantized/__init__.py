"""Conversions to and from 8-bit integers, and the operators that run on them."""
