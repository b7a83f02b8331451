# The numbers on which the planner and the engine must agree. This is their only declaration.
# These and the other enums that Python reads have no names, which would each make an IntEnum and slow the import.

cpdef enum:
    # These shape the records and the packed weights, so saved plans depend on them.
    MAX_STEP_RANK = 6
    MAX_OPERANDS = 6
    MAX_INSTRUCTIONS = 12
    MAX_CHAIN = 24  # steps in a chain, and rings too
    PANEL = 16      # output channels that packed weights keep together
    QUAD = 4        # and the input channels, for int8
    BLOCK_WORDS = PANEL * 3 // 2  # of scales and zero points, for a block of a panel of 8-bit or 4-bit weights
    HEAD_AXES = 3   # of an attention step
    MAX_MASKS = 2
    LEVELS = 256    # of a frame's samples
    ALIGNMENT = 64
    MAX_PRELUDE = 1024  # operations of a template that give the size of its tables

    # What kernels can take.
    MAX_GEMV_OUTPUTS = 4     # output channels of L_GEMV
    MAX_INTEGER_TAPS = 256   # of a quantized depthwise window, so that float32 holds its sums exactly
    MAX_PLANAR_CHANNELS = 4  # input channels that a convolution reads channels-first as fast as channels-last
    MAX_HEAD_SIZES = 65536   # of a key and a value together, which bounds attention's scratch
    MAX_DYNAMIC_DEPTH = 131072  # so that float32 holds the sum of a channel's weights exactly
    MAX_FRAME_SIDE = 16777216  # so that float32 holds the number of each pixel
    MAX_BIN_SAMPLES = 4096   # along each side of a RoiAlign bin: a box may be absurd, but the time stays bounded
    MAX_SAMPLING_RATIO = 32  # the same, where the step fixes the number for every box

    # What kernels assume of a core's private caches. These are small for a server and right for a board.
    # On a Zen 5, whose caches are up to twice as large, its real sizes gain nothing.
    L1_BYTES = 32 * 1024
    L2_BYTES = 512 * 1024
    RING_BYTES = L2_BYTES // 2  # for all the rings of a chain
