import pytest

pytest.importorskip("Cython")
from lint_engine import find_problems

SIZES = """
from libc.stdint cimport int32_t

cdef enum:
    PANEL = 16

cdef int32_t doubled(int32_t x) noexcept nogil:
    return 2 * x
"""
JOBS = """
# needs core: sizes

cdef int two_panels() noexcept nogil:
    return doubled(PANEL)
"""


def problems_of(folder, kernel, jobs=JOBS):
    for name, text in {"core/sizes": SIZES, "core/jobs": jobs, "kernels/conv/direct": kernel}.items():
        path = folder / "engine" / f"{name}.pxi"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return "\n".join(find_problems(folder / "engine", folder / "passed"))


def kernel(head, expression):
    return f"{head}\n\ncdef int depth() noexcept nogil:\n    return {expression}\n"


@pytest.mark.slow
def test_a_file_that_names_its_needs_passes_until_they_change(tmp_path):
    text = kernel("# needs core: jobs, sizes", "two_panels() + PANEL")
    assert problems_of(tmp_path, text) == ""
    assert "direct.pxi: doesn't translate" in problems_of(tmp_path, text, JOBS.replace("()", "(int more)"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "expression", "expected"),
    [
        ("", "two_panels()", "undeclared name not builtin: two_panels"),
        ("# needs core: jobs", "doubled(two_panels())", "undeclared name not builtin: doubled"),
        ("# needs core: jobs", "two_panels() + PANEL", "uses PANEL of core/sizes, which it doesn't name"),
        ("# needs core: jobs", "<int32_t>two_panels()", "uses int32_t, which it doesn't cimport"),
        ("# needs core: jobs, sizes", "two_panels()  # PANEL", "names core/sizes, but uses nothing of it"),
        ("from libc.string cimport memset", "1", "cimports memset, but doesn't use it"),
        ("# needs core: rings", "1", "needs core/rings, which doesn't exist"),
    ],
)
def test_a_wrong_list_of_needs_is_reported(tmp_path, head, expression, expected):
    assert expected in problems_of(tmp_path, kernel(head, expression))


def test_needs_point_one_way(tmp_path):
    jobs = "# needs kernels/conv: direct\n" + JOBS
    problems = problems_of(tmp_path, kernel("# needs core: jobs", "two_panels()"), jobs)
    assert "needs kernels/conv/direct, which is in a later room" in problems
    assert "need each other" in problems
