"""Trees as the kernel lays them out.

The siblings of SIX_CORES, and the capacities of QUALCOMM, M1 and PINEBOOK_PRO, are from listings of real machines that
their owners published. The other trees are written from what is known of those CPUs.
"""

import pytest

from micrort.host import threads
from micrort.host.topology import fast_core_count


def tree(siblings, capacities=(), performance_cores=None):
    files = {f"system/cpu/cpu{cpu}/topology/thread_siblings_list": own for cpu, own in enumerate(siblings)}
    files |= {f"system/cpu/cpu{cpu}/cpu_capacity": own for cpu, own in enumerate(capacities)}
    return files | ({"cpu_core/cpus": performance_cores} if performance_cores else {})


SIX_CORES = tree([f"{cpu % 6},{cpu % 6 + 6}" for cpu in range(12)])
ALDER_LAKE = tree([*(f"{cpu & ~1}-{cpu | 1}" for cpu in range(16)), 16, 17, 18, 19], performance_cores="0-15")
RK3588 = tree(range(8), [414] * 4 + [1024] * 4)
QUALCOMM = tree(range(8), [377] * 4 + [1024] * 4)
M1 = tree(range(8), [459] * 4 + [1024] * 4)
PINEBOOK_PRO = tree(range(6), [381] * 4 + [1024] * 2)


@pytest.mark.parametrize(
    ("files", "cpus", "count"),
    [
        pytest.param(SIX_CORES, range(12), 6, id="two threads to a core"),
        pytest.param(SIX_CORES, [0, 1, 6], 2, id="affinity"),
        pytest.param(ALDER_LAKE, range(20), 8, id="hybrid"),
        pytest.param(ALDER_LAKE, range(16, 20), 4, id="pinned to the efficient cores"),
        pytest.param(RK3588, range(8), 4, id="big and little"),
        pytest.param(QUALCOMM, range(8), 4, id="Qualcomm"),
        pytest.param(M1, range(8), 4, id="M1"),
        pytest.param(PINEBOOK_PRO, range(6), 2, id="two big and four little"),
        pytest.param(RK3588, range(3), 3, id="pinned to the little cores"),
        pytest.param(tree(range(8), [160] * 4 + [498] * 2 + [1024] * 2), range(8), 4, id="three kinds"),
        pytest.param(tree(range(4), [1024, 1024, 984, 984]), range(4), 4, id="a little faster"),
        pytest.param({}, range(5), 5, id="no /sys"),
    ],
)
def test_the_cores_that_get_a_thread(tmp_path, monkeypatch, files, cpus, count):
    for name, text in files.items():
        (path := tmp_path / "sys/devices" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: cpus, raising=False)
    monkeypatch.setattr(threads, "cpu_quotas", list)
    monkeypatch.setattr(threads, "fast_core_count", lambda own: fast_core_count(own, tmp_path))
    assert (threads.available_cores(), threads.reachable_cores()) == (count, len(cpus))
