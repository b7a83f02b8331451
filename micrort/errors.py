"""Every error that micrort raises on purpose."""


class MicrortError(Exception):
    """The base of them all."""


class ModelError(MicrortError):
    """The model file is wrong."""


class UnsupportedError(MicrortError):
    """The model is valid, but needs something that micrort does not do."""


class LimitError(MicrortError):
    """The model or its input is too large."""


class InputError(MicrortError, ValueError):
    """An input or an argument is not what the model takes."""
