"""The operators, a module for each family. Importing a module registers its readers."""

from micrort.ops import (  # noqa: F401
    activations,
    arithmetic,
    constants,
    conv,
    conv_transpose,
    indexing,
    integer,
    matmul,
    movement,
    normalization,
    pool,
    qlinear,
    quantization,
    ranking,
    recurrent,
    reduce,
    resize,
    sampling,
    selection,
    views,
)
