import pytest

from micrort import threads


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
        pytest.param("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, [], id="v1 none"),
        pytest.param("nonsense", {"cpu.max": "1 0"}, [], id="nonsense"),
    ],
)
def test_quotas_of_either_version(tmp_path, membership, files, quotas):
    for name, text in {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(threads.cpu_quotas(tmp_path)) == quotas
