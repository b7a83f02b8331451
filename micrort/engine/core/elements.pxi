# The types of elements, and the functions of them. Numbers are stored in saved plans: add new ones at the end.

cpdef enum:  # the types of elements
    # The two low bits hold the logarithm of the size.
    T_BOOL = 0x10
    T_INT8 = 0x20
    T_UINT8 = 0x30
    T_FLOAT16 = 0x11
    T_BFLOAT16 = 0x21
    T_INT16 = 0x31
    T_UINT16 = 0x41
    T_FLOAT32 = 0x12
    T_INT32 = 0x22
    T_UINT32 = 0x32
    T_INT64 = 0x13
    T_UINT64 = 0x23
    T_FLOAT64 = 0x33


cpdef enum:  # elementwise functions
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
    F_TAN = 31
    F_ASIN = 32
    F_ACOS = 33
    F_SINH = 34
    F_COSH = 35
    F_ASINH = 36
    F_ACOSH = 37
    F_ATANH = 38
    F_EXPM1 = 39
    F_LOG1P = 40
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
    # Two integers. A shift by a negative count moves all the bits out.
    F_SHIFT_LEFT = 77
    F_SHIFT_RIGHT = 78  # with copies of the sign
    F_BITWISE_AND = 79
    F_BITWISE_OR = 80
    F_BITWISE_XOR = 81
    # Three arguments.
    F_WHERE = 128
