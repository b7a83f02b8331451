"""The readers, a module for each family. They map a node's attributes and inputs to operators, and end its opset.

Importing a module registers its readers.
"""

from micrort.frontend.ops import (  # noqa: F401
    activations,
    arithmetic,
    constants,
    indexing,
    movement,
    normalization,
    pooling,
    products,
    qlinear,
    quantization,
    recurrent,
    reductions,
    sampling,
    shapes,
)
