#include "runtime/os/budget.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

#define GIB (UINT64_C(1) << 30)
#define V2_MOUNT "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"

static const struct budget node = {64, "node", 256 * GIB};

static struct budget under_cgroups(const char *groups, const char *mounts) {
    write_test_file("proc/self/cgroup", groups);
    write_test_file("proc/self/mountinfo", mounts);
    struct budget budget = node;
    budget_apply_cgroups(&budget, test_folder());
    return budget;
}

TEST(version_2_takes_the_least_up_to_the_root) {
    write_test_file("sys/fs/cgroup/a/cpu.max", "350000 100000\n");
    write_test_file("sys/fs/cgroup/a/memory.max", "max\n");
    write_test_file("sys/fs/cgroup/a/memory.high", "2147483648\n");
    write_test_file("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
    write_test_file("sys/fs/cgroup/a/b/c/cpu.max", "800000 100000\n");
    write_test_file("sys/fs/cgroup/a/b/c/memory.max", "4294967296\n");
    write_test_file("sys/fs/cgroup/other/cpu.max", "100000 100000\n");
    struct budget budget = under_cgroups("0::/a/b/c\n", V2_MOUNT);
    ck_assert_int_eq(budget.cpus, 3);
    ck_assert_uint_eq(budget.memory_bytes, 2 * GIB);
    ASSERT_HAS(budget.cpu_limit, "cgroup");
    ASSERT_HAS(budget.memory_limit, "cgroup");
    ck_assert_double_eq(budget.quota_cpus, 3.5);
}

TEST(a_quota_below_one_cpu_still_gives_a_thread) {
    write_test_file("sys/fs/cgroup/cpu.max", "20000 100000\n");
    ck_assert_int_eq(under_cgroups("0::/\n", V2_MOUNT).cpus, 1);
}

TEST(version_1_is_found_through_the_mount_table) {
    write_test_file("cg/cpu,cpuacct/job/cpu.cfs_quota_us", "200000\n");
    write_test_file("cg/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    write_test_file("cg/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    write_test_file("cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write_test_file("cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
    write_test_file("cg/memory/m/memory.limit_in_bytes", "1073741824\n");
    struct budget budget =
        under_cgroups("5:cpuset:/elsewhere\n4:memory:/m\n3:cpu,cpuacct:/job\n0::/\n",
                      "1 0 0:1 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
                      "2 0 0:2 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
                      "3 0 0:3 / /cg/memory rw - cgroup cgroup rw,memory\n");
    ck_assert_int_eq(budget.cpus, 2);
    ck_assert_uint_eq(budget.memory_bytes, GIB);
}

TEST(a_container_sees_its_own_group_at_the_mount_point) {
    write_test_file("cg/cpu/cpu.cfs_quota_us", "400000\n");
    write_test_file("cg/cpu/cpu.cfs_period_us", "100000\n");
    ck_assert_int_eq(under_cgroups("1:cpu:/docker/abc\n",
                                   "1 0 0:1 /docker/abc /cg/cpu ro - cgroup cgroup rw,cpu\n")
                         .cpus,
                     4);
}

TEST(no_cgroups_change_nothing) {
    struct budget budget = under_cgroups("0::/gone\n", V2_MOUNT "garbage\n");
    ck_assert_int_eq(budget.cpus, node.cpus);
    ck_assert_uint_eq(budget.memory_bytes, node.memory_bytes);
}

static struct budget under_slurm(const char *name, const char *value) {
    setenv(name, value, 1);
    struct budget budget = node;
    budget_apply_slurm(&budget);
    return budget;
}

TEST(slurm_only_lowers) {
    clearenv();
    ck_assert_int_eq(under_slurm("SLURM_CPUS_PER_TASK", "72(x2),36").cpus, 64);
    ck_assert_int_eq(under_slurm("SLURM_CPUS_ON_NODE", "128").cpus, 64);
    ck_assert_int_eq(under_slurm("SLURM_CPUS_ON_NODE", "8").cpus, 8);
    ck_assert_int_eq(under_slurm("SLURM_CPUS_PER_TASK", "4").cpus, 4);
    ck_assert_uint_eq(under_slurm("SLURM_MEM_PER_NODE", "0").memory_bytes, node.memory_bytes);
    ck_assert_uint_eq(under_slurm("SLURM_MEM_PER_CPU", "1024").memory_bytes, 8 * GIB);
    ck_assert_uint_eq(under_slurm("SLURM_MEM_PER_NODE", "2048").memory_bytes, 2 * GIB);
}
