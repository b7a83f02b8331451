"""The `micrort` command line.

`main` chooses one of the `commands`. A command loads its model through `model_file` and `loading`, reads the
user's files through `inputs`, and prints or saves through `output`.
"""

from micrort.cli.main import main

__all__ = ["main"]
