"""Models in ONNX's own text form, which suits functions and branches better than the builder does."""

import onnx.parser


def parse(text, opset=20):
    """Parse a model. Each `def` in it is a function in the domain `own`."""
    imports = f'opset_import: ["": {opset}, "own": 1]'
    return onnx.parser.parse_model(
        f"<ir_version: 10, {imports}>" + text.replace("def ", f'<domain: "own", {imports}> ')
    )


BRANCHING = """
    g (bool flag, float[N] x) => (float[N] y, float[N] z) {
        doubled = Add(x, x)
        y, z = If(flag) <
            then_branch = a () => (float[N] p, float[N] q) { p = Neg(doubled) q = Identity(x) },
            else_branch = b () => (float[N] r, float[N] s) <float[1] ten = {10}> {
                r = Mul(x, ten)
                other = Not(flag)
                s = If(other) <
                    then_branch = c () => (float[N] t) { t = Add(r, doubled) },
                    else_branch = d () => (float[N] u) { u = Abs(x) }
                >
            }
        >
    }
"""

CALLING = """
    g (float[2] x) => (float[2] y, float[2] z, float[2] w) {
        y = own.leak <slope = 0.5> (x)
        z = own.leak(x)
        w = own.twice <rate = 0.5> (x)
    }
    def leak <slope: float = 0.25> (x, high) => (y) {
        t = LeakyRelu <alpha: float = @slope> (x)
        y = Clip(t, , high)
    }
    def twice <rate> (x) => (y) {
        t = own.leak <slope: float = @rate> (x)
        y = own.leak <slope: float = @rate> (t)
    }
"""
