#include "runtime/os/host.h"
#include "tests/unit/unit.h"

#include <sched.h>
#include <stdio.h>

static struct pressure under_cgroups(const char *groups, const char *mounts) {
    write_test_file("proc/self/cgroup", groups);
    write_test_file("proc/self/mountinfo", mounts);
    return host_pressure(test_folder());
}

TEST(version_2_reports_the_group_that_is_throttled_most) {
    write_test_file("cg/a/b/cpu.stat", "usage_usec 5\nnr_periods 50\nnr_throttled 1\n");
    write_test_file("cg/a/cpu.stat", "nr_periods 40\nnr_throttled 30\nthrottled_usec 7000\n");
    write_test_file("cg/cpu.stat", "usage_usec 9\n");
    struct pressure found = under_cgroups("0::/a/b\n", "1 0 0:1 / /cg rw - cgroup2 cgroup2 rw\n");
    ck_assert_uint_eq(found.periods, 40);
    ck_assert_uint_eq(found.throttled_periods, 30);
    ck_assert_uint_eq(found.throttled_ns, 7000000);
}

TEST(version_1_counts_in_nanoseconds) {
    write_test_file("cg/job/cpu.stat", "nr_periods 10\nnr_throttled 4\nthrottled_time 7000\n");
    write_test_file("cg/cpu.stat", "nr_periods 0\nnr_throttled 0\nthrottled_time 0\n");
    struct pressure found =
        under_cgroups("3:cpu,cpuacct:/job\n", "2 0 0:2 / /cg rw - cgroup cgroup rw,cpu,cpuacct\n");
    ck_assert_uint_eq(found.throttled_periods, 4);
    ck_assert_uint_eq(found.throttled_ns, 7000);
}

TEST(steal_and_waiting_are_differences_of_two_samples) {
    write_test_file("proc/stat", "cpu  1 1 1 1 1 1 1 3 500 500\ncpu0 9 9 9 9 9 9 9 9 9 9\n");
    write_test_file("proc/self/task/7/schedstat", "100 20 3\n");
    struct pressure earlier = host_pressure(test_folder());
    write_test_file("proc/stat", "cpu  61 1 1 1 1 1 1 43 900 900\n");
    write_test_file("proc/self/task/8/schedstat", "300 50 3\n");
    struct pressure found = pressure_since(earlier, host_pressure(test_folder()));
    ck_assert_uint_eq(found.ticks, 100);
    ck_assert_uint_eq(found.stolen_ticks, 40);
    ck_assert_uint_eq(found.running_ns, 300);
    ck_assert_uint_eq(found.waiting_ns, 50);
}

TEST(the_host_is_read_from_proc_and_sys) {
    char name[96];
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        cpu_set_t mask;
        ck_assert_int_eq(sched_getaffinity(0, sizeof mask, &mask), 0);
        if (!CPU_ISSET(cpu, &mask)) continue;
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
                 cpu);
        write_test_file(name, "0-1023\n");
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/cpufreq/scaling_governor", cpu);
        write_test_file(name, "powersave\n");
    }
    write_test_file("proc/cpuinfo", "model\t\t: 1\nmodel name\t: Some CPU @ 2GHz\nflags\t: fpu\n");
    write_test_file("proc/meminfo", "MemTotal:   4 kB\nMemFree:  1 kB\nMemAvailable:  2 kB\n");
    write_test_file("sys/module/nvidia/version", "580.65.06\n");
    struct host host;
    host_inspect(test_folder(), &host);
    ck_assert_int_eq(host.cores, 1);
    ck_assert_str_eq(host.governor, "powersave");
    ck_assert_str_eq(host.processor, "Some CPU @ 2GHz");
    ck_assert_uint_eq(host.available_bytes, 2048);
    ck_assert_str_eq(host.gpu_driver, "580.65.06");
}

TEST(with_no_files_each_cpu_is_a_core_and_the_rest_is_empty) {
    struct host host;
    host_inspect(test_folder(), &host);
    ck_assert_int_eq(host.cores, host.affinity_cpus);
    ck_assert_str_eq(host.governor, "");
    ck_assert_uint_eq(host_pressure(test_folder()).ticks, 0);
}
