"""The limits of a cgroup are found however it is mounted."""

import os

import pytest

from micrort.host import memory, threads

UNLIMITED = 9223372036854771712


def machine(root, membership, mounts, files):
    mountinfo = "".join(f"37 36 0:33 {group} {at} rw shared:9 - {kind}\n" for group, at, kind in mounts)
    for name, text in {"proc/self/cgroup": membership, "proc/self/mountinfo": mountinfo, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("group", "mounted", "limited"),
    [
        pytest.param("/docker/1/job", "/docker/1", {"job": 5000, ".": UNLIMITED}, id="nested in a container"),
        pytest.param("/docker/1/a/b", "/docker/1", {"a/b": UNLIMITED, "a": 5000}, id="between"),
        pytest.param("/docker/1/job", "/docker/1", {"job": 9000, ".": 5000}, id="the container's own"),
        pytest.param("/docker/1", "/docker/1", {".": 5000, "docker": 10, "docker/1": 10}, id="not a child's"),
        pytest.param("/my jobs/1/job", r"/my\040jobs/1", {"job": 5000, "1/job": 10}, id="with a space"),
        pytest.param("/docker/1/job", "/", {"job": 5000}, id="a mount that hides its root"),
        pytest.param("/docker/1/job", None, {"job": 5000}, id="no mountinfo"),
        pytest.param("/../job", "/", {".": 5000, "../job": 10}, id="outside its namespace"),
    ],
)
def test_a_nested_cgroup_of_version_1(tmp_path, group, mounted, limited):
    files = {}
    for folder, limit in limited.items():
        files[f"sys/fs/cgroup/memory/{folder}/memory.limit_in_bytes"] = limit
        files[f"sys/fs/cgroup/cpu,cpuacct/{folder}/cpu.cfs_quota_us"] = -1 if limit == UNLIMITED else limit
        files[f"sys/fs/cgroup/cpu,cpuacct/{folder}/cpu.cfs_period_us"] = 1000
    names = ["memory", "cpu,cpuacct"] if mounted else []
    mounts = [(mounted, f"/sys/fs/cgroup/{name}", f"cgroup cgroup rw,{name}") for name in names]
    root = machine(tmp_path, f"5:memory:{group}\n4:cpu,cpuacct:{group}\n0::/", mounts, files)
    assert memory.available_memory(root) == 5000
    assert min(threads.cpu_quotas(root)) == 5


def test_a_limit_above_what_is_mounted(tmp_path):
    files = {
        "cgroup/memory.limit_in_bytes": UNLIMITED,
        "cgroup/memory.stat": "cache 10\nhierarchical_memory_limit 5000\nhierarchical_memsw_limit 20",
    }
    root = machine(tmp_path, "5:memory:/pod/1", [("/pod/1", "/cgroup", "cgroup none rw,memory")], files)
    assert memory.available_memory(root) == 5000


def test_version_2_mounted_in_part_and_elsewhere(tmp_path):
    files = {"unified/job/memory.max": 5000, "unified/job/cpu.max": "150 100"}
    root = machine(tmp_path, "0::/pod/job", [("/pod", "/unified", "cgroup2 cgroup2 rw")], files)
    assert (memory.available_memory(root), list(threads.cpu_quotas(root))) == (5000, [1.5])


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/a/b",
            "sys/fs/cgroup/a/b/memory.max": "max\n",
            "sys/fs/cgroup/a/memory.max": "5000\n",
        },
        {"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": "5000\n"},
        {
            "proc/self/cgroup": "3:cpu:/a\n2:memory:/a",
            "sys/fs/cgroup/memory/a/memory.limit_in_bytes": "5000\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
        },
    ],
)
def test_the_memory_of_a_cgroup(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.available_memory(tmp_path) == 5000


def test_the_memory_of_the_machine(tmp_path):
    assert memory.available_memory(tmp_path) == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
