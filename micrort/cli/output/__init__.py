"""Showing and saving what a command found: as text, JSON, a page, pictures or arrays."""
