"""Small models that between them use every kind of step, type, function and layout. Each module has one subject."""

import importlib
import pkgutil

RECIPES = {}


def recipe(function=None, **options):
    """Register a function that builds a net's outputs, with the options to load it with."""
    if function is None:
        return lambda function: recipe(function, **options)
    RECIPES[function.__name__] = function, options
    return function


for _subject in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_subject.name}")
