import pytest

from hingebox import parallel

CASES = {
    "none": ({}, []),
    "unlimited": ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "max 100000\n"}, []),
    "docker": ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "150000 100000\n"}, [2]),
    "a parent's": ({"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/cpu.max": "20000 100000\n"}, [1]),
    "version 1": (
        {
            "proc/self/cgroup": "5:memory:/docker/f0\n3:cpu,cpuacct:/docker/f0\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300000\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            "sys/fs/cgroup/cpu,cpuacct/docker/cpu.cfs_quota_us": "-1\n",
            "sys/fs/cgroup/cpu,cpuacct/docker/cpu.cfs_period_us": "100000\n",
        },
        [3],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_control_group_quota_is_read_in_cores(tmp_path, case):
    files, expected = CASES[case]
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert parallel._quotas(tmp_path) == expected


def test_the_default_thread_count_keeps_to_the_quota(monkeypatch):
    monkeypatch.setattr(parallel, "_quotas", lambda root: [64, 1])
    assert parallel.Threads().count == 1
