# The records that a plan is made of. This is their only declaration: the planner names kinds, types,
# functions and option fields as they are spelled here and in elements.pxi, in lower case and without the prefix.
#
# A step says what to compute, never how. Numbers are stored in saved plans: add new ones, and new
# option fields, at the end, with zero meaning what held before.

# needs core: limits

from libc.stdint cimport int32_t, int64_t, uint64_t


cpdef enum:  # the kinds of steps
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
    K_NONZERO = 19
    K_SORT = 20
    K_SUPPRESS = 21
    K_FFT = 22
    K_GRID_SAMPLE = 23
    K_FLOAT64_MAP = 24
    K_RANDOM = 25
    K_ATTENTION = 26
    K_RANGE = 27
    K_DYNAMIC_MATMUL = 28
    K_MATMUL = 29  # a K_CONV of one tap and one group, whose pixels are the rows of a matrix product
    K_FRAME = 30
    K_DYNAMIC_RECURRENT = 31


cdef enum:
    LAST_KIND = 30


cpdef enum:  # spaces
    # Where an operand lives. The caller's buffers follow S_PORTS: inputs, then outputs.
    S_NOWHERE = 0
    S_WEIGHTS = 1  # shared by all plans of a model
    S_TABLES = 2   # constants that depend on the shapes
    S_ARENA = 3
    S_RING = 4     # rows that pass between the steps of a chain
    S_PORTS = 5


cpdef enum:  # the types that a product may multiply in
    M_FLOAT32 = 0
    M_BFLOAT16 = 1
    M_FLOAT16 = 2


cpdef enum:  # the layouts of weights
    # N output channels of a group, K = taps × C input channels, taps in row order.
    L_PANELS = 0     # [groups][N / 16][K][16]
    L_WINOGRAD2 = 1  # [N / 16][4 × 4][C][16]
    L_WINOGRAD4 = 2  # [N / 16][6 × 6][C][16]
    L_GEMV = 3       # [N][taps][C, padded to 16], for a few output channels
    # int8. K is made of runs, each padded to 4: a row of the window if there is one group and no dilation
    # across, and otherwise a tap. With weight zero points, one more panel follows the last group's, with
    # ones for weights, which gives the sum of each window.
    L_QUADS = 4      # [groups][N / 16][K / 4][16][4]
    L_STRIDED = 5    # not packed: W is [samples, K, N] with any strides, for one tap and one group
    # Unsigned weights of 8 or 4 bits, for float inputs, in int32 words. A weight is (integer - zero point) · scale,
    # with one pair of those for each channel and each block of K. A panel has first, for each block, 16 float32 scales
    # and 16 float16 zero points. Then come [K / 4 or K / 8][16] words, with the first weight in the lowest bits.
    L_BYTES = 6      # [groups][N / 16][a panel]
    L_NIBBLES = 7
    L_WINOGRAD_TAPS = 8  # [N / 16][C][3 × 3][16], which Winograd's F(4×4) transforms as it goes


cpdef enum:  # the cells of recurrent steps
    C_RNN = 0
    C_GRU = 1
    C_GRU_RESET_LAST = 2  # the reset gate applies after the recurrent product
    C_LSTM = 3


cpdef enum:  # the layouts of pixels
    # How a frame's samples lie. Those from P_YUYV on are luma and two chromas, which two pixels of a row share.
    P_GREY = 0
    P_THREE = 1
    P_FOUR = 2   # of which the last is passed over
    P_YUYV = 3
    P_NV12 = 4   # The rows of luma are followed by a row of pairs of chroma for each two,
    P_I420 = 5   # or by two planes of chroma, whose rows are half as long.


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
    EXTENTS = 2
    FILLED = 2
    MAX_COUNT = 4
    THRESHOLDS = 5
    GRID = 2
    KEYS = 2
    VALUES = 3
    MASKS = 4
    RANGES = 5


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
    # W may be float16 or bfloat16 in a K_CONV with L_PANELS or L_WINOGRAD_TAPS. If X is uint8 the step is an integer
    # one, which has a requantization in place of the activation, rescaling and RESIDUAL. BIAS is int32 [3 C]: the bias,
    # the sums of each channel's weights, and their zero points. EPILOGUE is float32 [C], or absent if Y is int32 and
    # gets the sums.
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
    int32_t block  # of L_BYTES and L_NIBBLES: so much of K has one scale. It is whole words
    int32_t arithmetic  # the type in which X and W may be multiplied, where the engine finds that quicker than float32
    int32_t may_skip_zeros  # X is thought to have many, and W is finite, so their products may be left out


cdef struct PoolOptions:
    # Y and X are NHWC. F_MAX, or F_ADD for the mean. X may be uint8, and then so is the Y of a maximum.
    Window window
    int32_t function
    int32_t count_padding
    int32_t zero_point  # from which a uint8 mean's ties go to even


cdef struct ResizeOptions:
    int32_t zero_point  # likewise


cdef struct Instruction:
    Activation operation
    int32_t arguments[3]


cdef struct MapOptions:
    # K_MAP computes in float32, K_INTEGER_MAP in int64 and K_FLOAT64_MAP in float64, whatever types the operands have.
    # Register i is operand i up to MAX_OPERANDS, and from there the result of each instruction. Y gets the last.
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
    #
    # K_DYNAMIC_RECURRENT is a C_LSTM that quantizes each sequence's hidden state at each time, as K_DYNAMIC_MATMUL
    # would. Its W is in int32 words. For each direction there are three rows of float32, which are the scales, the sums
    # and the zero points of the gates' units, and then the int8 weights as L_QUADS. Each gate is whole panels.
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


cdef struct SuppressOptions:
    # Non-maximum suppression. X is scores [images, classes, boxes] and BOXES is [images, boxes, 4]. Y is int32
    # [images, classes, places], and gets the numbers of the boxes that are kept, best first. FILLED is bool of that
    # shape, and says which places have one. MAX_COUNT is an int64. THRESHOLDS holds the greatest overlap, and
    # perhaps the score that a box must exceed.
    int32_t centered  # whether a box is a centre and a size, or two corners


cdef struct FftOptions:
    # A discrete Fourier transform of `length` points, in float32 or float64. X is [..., points, parts] and Y is
    # [..., bins, parts], with at least three axes. One part is real and two are complex. X is cut or padded with zeros
    # to the length. Y gets the first bins, where length // 2 < bins <= length. A forward transform first multiplies X
    # by the window W, if there is one. An inverse has no window, and is divided by the length. Only an inverse may have
    # a real Y, and X then holds the first half of a symmetric spectrum.
    int32_t length
    int32_t inverse


cdef struct GridOptions:
    # Y and X are NHWC. GRID is [samples, rows, columns, 2], and gives each pixel of Y its place in X, across and then
    # down, from -1 to 1.
    int32_t taps     # along each axis: 1 takes the nearest pixel, 2 is linear and 4 is cubic
    int32_t padding  # 0 for zeros, 1 for the border, 2 for reflection
    int32_t align_corners


cdef struct AttentionOptions:
    # Each operand has HEAD_AXES axes of heads, and then a matrix: X is [queries, depth], KEYS is [keys, depth], VALUES
    # is [keys, width], Y is [queries, width], and up to two MASKS are [queries, keys].
    #
    #     scores = (X · scale) KEYSᵀ, or cap · tanh of that if there is a cap
    #     Y = softmax(scores, masked by each in turn) VALUES
    #
    # A float32 mask is added. A bool one puts its fill in place of the scores where it is false, or where it is true.
    float scale
    float cap
    float fills[MAX_MASKS]
    int32_t fills_where_true[MAX_MASKS]
    int32_t zeroes_nan  # a query whose softmax is NaN, as when all its scores are -∞, gets zeros


cdef struct DynamicOptions:
    # K_RANGE divides X [n] into parts, and gives each row of Y [parts, 2] the least and the greatest of one part and
    # zero, or NaN twice. K_DYNAMIC_MATMUL quantizes X [rows, K] to span all such RANGES, as DynamicQuantizeLinear does.
    # W is int8 in L_QUADS, as one run. BIAS is float32 [4, N in whole panels]: the bias, and the weights' scales,
    # sums and zero points.
    #
    #     sums = (quantized X - its zero point) (W - zero points), in int32
    #     Y = activation(float32(sums) · (the scale of X · scales) + bias + RESIDUAL)
    Activation activation
    int32_t has_weight_zeros
    int32_t has_small_weights  # each even weight and the next add up to 128 at most, either way


cdef struct RandomOptions:
    # Y is float32 or float64 [n], and gets uniform numbers from 0 up to but without 1. They are a function of the
    # run's Randomness, and of X, which is int64 [m] and tells this draw from all others in the run.
    int32_t is_seeded  # whether it leaves out the run's entropy


cdef struct FrameOptions:
    # X is [rows, bytes of a row], and is the whole of an input. Y is [1, height, width, 1 or 3], with dense rows. It is
    # float32, or bytes with a TABLE [channels, LEVELS] of those. The frame is resampled bilinearly into its middle.
    #
    #     colours = the samples, or of YUV: clip(max(luma - black, 0) · luma_gain + chroma_gains (chromas - 128))
    #     levels = round(shares · resampled colours), and the fill around that
    #     Y = (levels / 255 - means) · gains, or TABLE[levels]
    int32_t layout
    int32_t shown[2]   # the rows and columns of Y that show the frame
    int32_t crops      # They show its middle, at one scale for both axes.
    int32_t antialias  # The filter widens by as much as the frame shrinks.
    int32_t fill[3]
    float black, luma_gain
    float chroma_gains[6]  # [colour][chroma]
    float shares[9]        # [channel][colour]
    float means[3]         # One channel has its own three times, as it has its gain.
    float gains[3]


cdef union Options:
    # K_COPY has none, nor has K_LOOKUP, where Y = TABLE[X] for bytes, and TABLE holds 256 of them in a row but is
    # given as its first, broadcast to the shape of Y. For K_RESIZE, Y and X are NHWC, and along each axis an
    # output is the sum of the inputs that [outputs, taps] tables of indices and weights name. Without weights it
    # copies one input. Both are float32, or both uint8, and then the sum is rounded and clipped.
    #
    # Nor has K_NONZERO, whose X is bool [n]. Y is int64 [1], and gets the count of the true. Or EXTENTS is the int64
    # shape that X stands for, and Y [axes, count] gets their coordinates. Nor has K_SORT, whose X is [n, columns]. Y is
    # int64 [2, n]: the numbers of the rows in rising order, and then 1 for each that differs from the one before.
    ChainOptions chain
    ConvOptions conv
    PoolOptions pool
    ResizeOptions resize
    MapOptions map
    AxisOptions axis
    IndexOptions index
    RecurrentOptions recurrent
    RoiOptions roi
    SuppressOptions suppress
    FftOptions fft
    GridOptions grid
    AttentionOptions attention
    DynamicOptions dynamic
    RandomOptions random
    FrameOptions frame


cdef struct Step:
    int64_t kind
    uint64_t arena_bytes  # every tensor that is alive lies below this; in a chain, the chain's own
    Tensor operands[MAX_OPERANDS]
    Options options
