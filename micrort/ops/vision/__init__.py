"""Operators that stand before and after a network: from a frame to its picture, and from its outputs to boxes."""
