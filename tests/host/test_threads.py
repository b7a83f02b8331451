import os
import subprocess
import sys
from pathlib import Path

import pytest
from builder import Net, cores

from micrort.host import threads


@pytest.mark.parametrize(("setting", "count"), [("3", 3), ("4,2", 4), (" 5 ", 5), ("", 7), ("0", 7), ("many", 7)])
def test_the_default_follows_openmp_then_the_cores(monkeypatch, setting, count):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    monkeypatch.setattr(threads, "available_cores", lambda: 7)
    assert threads.thread_count(None) == count
    assert threads.thread_count(2) == 2


@pytest.mark.parametrize(("quotas", "count"), [([], 8), ([2.5, 6], 3), ([0.1], 1), ([64], 8)])
def test_cores_are_limited_by_affinity_and_quota(monkeypatch, quotas, count):
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(threads, "cpu_quotas", lambda: quotas)
    monkeypatch.setattr(threads, "fast_core_count", len)
    assert threads.available_cores() == count


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        pytest.param("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, [1.5], id="v2 parent"),
        pytest.param("0::/", {"cpu.max": "50000 100000"}, [0.5], id="v2 container"),
        pytest.param(
            "5:memory:/docker/1\n4:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [2],
            id="v1 container",
        ),
        pytest.param(
            "4:cpuacct,cpu:/", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, [3], id="v1 by its link"
        ),
        pytest.param("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, [], id="v1 none"),
        pytest.param("nonsense", {"cpu.max": "1 0"}, [], id="nonsense"),
    ],
)
def test_quotas_of_either_version(tmp_path, membership, files, quotas):
    for name, text in {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(threads.cpu_quotas(tmp_path)) == quotas


def python(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | variables, check=True, capture_output=True, timeout=120).stdout


@pytest.mark.slow
def test_binding_threads_to_cores_keeps_their_number():
    code = "from micrort.host import threads; print(threads.available_cores())"
    for setting in ("true", "false"):
        assert int(python(code, OMP_PROC_BIND=setting)) == threads.available_cores()


@pytest.mark.slow
def test_a_run_is_right_when_openmp_gives_fewer_threads_than_asked():
    code = f"""if True:
        import sys
        sys.path.append({str(Path(__file__).parents[1])!r})
        from builder import Net
        net = Net()
        print(net.check(net.conv(net.input((1, 32, 64, 64)), 32, 3), threads=(1, 4), divided=True).macs)"""
    assert int(python(code, OMP_THREAD_LIMIT="1")) == 62 * 62 * 32 * 32 * 9


@pytest.mark.parametrize(("asked", "reachable", "count"), [(8, 2, 2), (8, 3, 3), (2, 8, 2), (8, 1, 1)])
def test_as_many_threads_run_as_are_asked_for_and_have_cores(asked, reachable, count):
    net = Net()
    net.conv(net.input((1, 32, 64, 64)), 32, 3)
    with cores(reachable):
        assert net.load(threads=asked).plan.threads == count


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc to count threads")
def test_a_run_really_starts_its_threads():
    code = f"""if True:
        import os, sys
        sys.path.append({str(Path(__file__).parents[1])!r})
        from builder import Net, cores
        net = Net()
        net.conv(net.input((1, 32, 64, 64)), 32, 3)
        before = len(os.listdir("/proc/self/task"))
        with cores(3):
            model = net.load(threads=3)
            model.run(net.feeds)
        print(len(os.listdir("/proc/self/task")) - before)"""
    assert int(python(code)) == 2  # besides the caller's


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc to count threads")
def test_threads_end_before_a_fork_and_a_run_goes_on_where_no_more_can_start():
    code = f"""if True:
        import os, resource, sys
        sys.path.append({str(Path(__file__).parents[1])!r})
        from builder import Net, assert_same, cores
        net = Net()
        net.conv(net.input((1, 32, 64, 64)), 32, 3)
        count_threads = lambda: len(os.listdir("/proc/self/task"))
        before = count_threads()
        with cores(64):
            few, many = net.load(threads=3), net.load(threads=64)
        expected = few.run(net.feeds)
        assert count_threads() == before + 2
        if os.fork() == 0:
            os._exit(0)
        while count_threads() > before:
            os.sched_yield()
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + many.plan.arena_bytes + (24 << 20), resource.RLIM_INFINITY))
        assert_same(many.run(net.feeds), expected)
        print(count_threads() - before + 1, many.plan.threads)"""
    started, wanted = map(int, python(code).split())
    assert 1 < started < wanted
