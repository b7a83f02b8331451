/* What the sets with vectors of four floats share. */
enum { SQUARE = 4 };

INLINE void transpose_square(const float *x, ptrdiff_t xs, float *y, ptrdiff_t ys) {
    vec a = vload(x), b = vload(x + xs), c = vload(x + 2 * xs), d = vload(x + 3 * xs);
    vstore(y, vzip_low(vzip_low(a, c), vzip_low(b, d)));
    vstore(y + ys, vzip_high(vzip_low(a, c), vzip_low(b, d)));
    vstore(y + 2 * ys, vzip_low(vzip_high(a, c), vzip_high(b, d)));
    vstore(y + 3 * ys, vzip_high(vzip_high(a, c), vzip_high(b, d)));
}
