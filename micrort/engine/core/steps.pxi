# The records that a plan is made of. This is their only declaration: the planner names kinds, types,
# functions and option fields as they are spelled here, in lower case and without the prefix.
#
# A step says what to compute, never how. Numbers are stored in saved plans: add new ones, and new
# option fields, at the end, with zero meaning what held before.

# needs core: limits

from libc.stdint cimport int32_t, int64_t, uint64_t


cpdef enum Kind:
    K_CHAIN = 1
    K_CONV = 2
    K_DEPTHWISE = 3
    K_POOL = 4
    K_RESIZE = 5
    K_COPY = 6
    K_MAP = 7
    K_INTEGER_MAP = 8
    K_REDUCE = 9
    K_SOFTMAX = 10
    K_LAYER_NORM = 11
    K_SCAN = 12
    K_TOP_K = 13
    K_GATHER = 14
    K_SCATTER = 15
    K_RECURRENT = 16
    K_ROI_ALIGN = 17
    K_LOOKUP = 18


cpdef enum Type:
    # The two low bits hold the logarithm of the size.
    T_BOOL = 0x10
    T_INT8 = 0x20
    T_UINT8 = 0x30
    T_FLOAT16 = 0x11
    T_BFLOAT16 = 0x21
    T_FLOAT32 = 0x12
    T_INT32 = 0x22
    T_INT64 = 0x13


cpdef enum Space:
    # Where an operand lives. The caller's buffers follow S_PORTS: inputs, then outputs.
    S_NOWHERE = 0
    S_WEIGHTS = 1  # shared by all plans of a model
    S_TABLES = 2   # constants that depend on the shapes
    S_ARENA = 3
    S_RING = 4     # rows that pass between the steps of a chain
    S_PORTS = 5


cpdef enum Function:
    F_IDENTITY = 0
    F_CONSTANT = 1      # alpha
    # One argument.
    F_CLIP = 2          # to [alpha, beta]
    F_LEAKY_RELU = 3    # slope alpha
    F_SIGMOID = 4
    F_HARD_SIGMOID = 5  # clip(alpha x + beta, 0, 1)
    F_SWISH = 6         # x sigmoid(alpha x)
    F_HARD_SWISH = 7    # x hard_sigmoid(x)
    F_TANH = 8
    F_GELU = 9
    F_GELU_TANH = 10
    F_MISH = 11
    F_ELU = 12          # x if x > 0, else alpha (exp(beta x) - 1)
    F_SOFTPLUS = 13
    F_SOFTSIGN = 14
    F_AFFINE = 15       # alpha x + beta
    F_ABS = 16
    F_NEG = 17
    F_SIGN = 18
    F_SQRT = 19
    F_EXP = 20
    F_LOG = 21
    F_ERF = 22
    F_SIN = 23
    F_COS = 24
    F_ATAN = 25
    F_FLOOR = 26
    F_CEIL = 27
    F_ROUND = 28
    F_DEQUANTIZE = 29   # (x - beta) alpha
    F_QUANTIZE = 30     # clip(round(x / alpha) + beta, 0, 255), and 0 for NaN
    # Two arguments. Comparisons give 0 or 1.
    F_ADD = 64
    F_SUB = 65
    F_MUL = 66
    F_DIV = 67
    F_POW = 68
    F_MOD = 69          # with the sign of the divisor
    F_FMOD = 70         # with the sign of the dividend
    F_MIN = 71
    F_MAX = 72
    F_PRELU = 73
    F_EQUAL = 74
    F_LESS = 75
    F_LESS_EQUAL = 76
    # Three arguments.
    F_WHERE = 128


cpdef enum WeightLayout:
    # N output channels of a group, K = taps × C input channels, taps in row order.
    L_PANELS = 0     # [groups][N / 16][K][16]
    L_WINOGRAD2 = 1  # [N / 16][4 × 4][C][16]
    L_WINOGRAD4 = 2  # [N / 16][6 × 6][C][16]
    L_GEMV = 3       # [N][taps][C, padded to 16], for a few output channels
    # int8. K is made of runs, each padded to 4: a row of the window if there is one group and no dilation
    # across, and otherwise a tap. With weight zero points, one more panel follows the last group's, with
    # ones for weights, which gives the sum of each window.
    L_QUADS = 4      # [groups][N / 16][K / 4][16][4]


cpdef enum Cell:
    C_RNN = 0
    C_GRU = 1
    C_GRU_RESET_LAST = 2  # the reset gate applies after the recurrent product
    C_LSTM = 3


cdef enum:
    # Operands by position. Every step writes the first.
    Y = 0
    X = 1
    W = 2
    BIAS = 3
    RESIDUAL = 4
    EPILOGUE = 5
    CENTER = 2
    INDICES = 2
    ROW_INDICES = 2
    ROW_WEIGHTS = 3
    COLUMN_INDICES = 4
    COLUMN_WEIGHTS = 5
    STATE = 4
    LENGTHS = 5
    BOXES = 3
    TABLE = 2


cdef struct Tensor:
    int32_t space
    int32_t ring     # which of its chain's rings, if the space is S_RING
    int32_t type
    int32_t rank
    int64_t offset   # in bytes from the start of the space, or of a ring's row
    int32_t shape[MAX_STEP_RANK]
    int64_t strides[MAX_STEP_RANK]  # in elements; zero broadcasts


cdef struct Activation:
    int32_t function
    float alpha
    float beta


cdef struct Window:
    # Each pair is (down, across). Output row r reads from input row r * stride - before.
    int32_t size[2]
    int32_t stride[2]
    int32_t dilation[2]
    int32_t before[2]
    int32_t after[2]


cdef struct ChainOptions:
    # The next `steps` steps run band by band. Axis 0 of their operands is the sample, axis 1 the row.
    int32_t steps


cdef struct Requantization:
    # Zero points and bounds, each in 0 … 255.
    int32_t x_zero
    int32_t y_zero
    int32_t low
    int32_t high
    int32_t has_weight_zeros


cdef struct ConvOptions:
    # K_CONV and K_DEPTHWISE. Y, X and RESIDUAL are NHWC; W is [N, packed floats], so it may differ by sample.
    # Depthwise weights are [taps][C]. EPILOGUE is [3, C]: slope (for F_PRELU), scale and shift.
    #
    #     Y = activation(X * W + BIAS + RESIDUAL) · scale + shift, or with RESIDUAL added last
    #
    # With a Winograd layout, Y may be the RESIDUAL itself, unless that is added last.
    # W may be float16 or bfloat16 in a K_CONV with L_PANELS. If X is uint8 the step is an integer one, which
    # has a requantization in place of the activation, rescaling and RESIDUAL. BIAS is int32 [3 C]: the bias, the sums
    # of each channel's weights, and their zero points. EPILOGUE is float32 [C], or absent if Y is int32 and gets the
    # sums.
    #
    #     sums = (X - x_zero) * (W - zero points) + bias, in int32; padding is x_zero
    #     Y = clip(round(float32(sums) · EPILOGUE) + y_zero, low, high), in uint8
    #
    # An integer K_CONV has L_QUADS. An integer K_DEPTHWISE has at most MAX_INTEGER_TAPS, and float32 weights that
    # are whole numbers with their zero points taken off, so that float32 holds each sum of products exactly.
    Window window
    int32_t groups
    int32_t layout
    Activation activation
    int32_t rescale
    int32_t residual_last
    Requantization requantization


cdef struct PoolOptions:
    # Y and X are NHWC. F_MAX, or F_ADD for the mean. X may be uint8, and then so is the Y of a maximum.
    Window window
    int32_t function
    int32_t count_padding


cdef struct Instruction:
    Activation operation
    int32_t arguments[3]


cdef struct MapOptions:
    # K_MAP computes in float32 and K_INTEGER_MAP in int64, whatever types the operands have. Register i is
    # operand i up to MAX_OPERANDS, and from there the result of each instruction. Y gets the last.
    int32_t count
    Instruction instructions[MAX_INSTRUCTIONS]


cdef struct AxisOptions:
    # Steps that work along the last axis of their operands.
    #   K_REDUCE      Y = function over X, or over (X - CENTER)² if there is one, divided by round(1 / scale)
    #   K_SCAN        Y = running function over X, in int64 or float64
    #   K_SOFTMAX     F_IDENTITY, or F_LOG for its logarithm
    #   K_LAYER_NORM  Y = (X - mean) / sqrt(variance + scale) · W + BIAS; no mean is taken off unless F_SUB
    #   K_TOP_K       Y = the positions of the greatest (F_MAX) or least (F_MIN), in order
    int32_t function
    float scale
    int32_t last_wins


cdef struct IndexOptions:
    # INDICES holds `depth` coordinates per element, `index_stride` apart. They move K_GATHER's read of X
    # or K_SCATTER's write of Y by `strides`, must lie within `extents`, and count from the end if negative.
    int64_t strides[MAX_STEP_RANK]
    int64_t index_stride
    int32_t extents[MAX_STEP_RANK]
    int32_t depth
    int32_t function  # how K_SCATTER combines with what is there; F_IDENTITY overwrites


cdef struct RecurrentOptions:
    # Y is [directions, time, batch, H]. X is [directions, time, batch, gates · H], already projected and
    # biased, with the gates in ONNX's order. W is [directions, gates · panels of H × H]. STATE is
    # [directions, 2, batch, H], hidden then cell, and is updated. LENGTHS is [batch]. BIAS is the LSTM's
    # peepholes [directions, 3 H], or the recurrent bias [directions, H] of C_GRU_RESET_LAST.
    int32_t cell
    int32_t backward[2]
    float clip
    Activation activations[6]  # three for each direction


cdef struct RoiOptions:
    # X is NHWC, Y is [boxes, height, width, C], BOXES is [boxes, 4] and INDICES gives each box's sample.
    int32_t function
    int32_t samples  # per bin and axis; 0 takes about one per pixel
    int32_t half_pixel
    float scale


cdef union Options:
    # K_COPY has none, nor has K_LOOKUP, where Y = TABLE[X] for bytes, and TABLE holds 256 of them in a row but is
    # given as its first, broadcast to the shape of Y. Nor has K_RESIZE: Y and X are NHWC, and along each axis an
    # output is the sum of the inputs that [outputs, taps] tables of indices and weights name. Without weights it
    # copies one input.
    ChainOptions chain
    ConvOptions conv
    PoolOptions pool
    MapOptions map
    AxisOptions axis
    IndexOptions index
    RecurrentOptions recurrent
    RoiOptions roi


cdef struct Step:
    int64_t kind
    uint64_t arena_bytes  # every tensor that is alive lies below this; in a chain, the chain's own
    Tensor operands[MAX_OPERANDS]
    Options options
