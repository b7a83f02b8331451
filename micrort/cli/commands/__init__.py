"""A module for each subcommand, and what only they use.

`bench` measures with `timing`, `check` compares with `distance` and `mismatch`, and both run ONNX Runtime with `peer`.
"""
