#include "runtime/os/clock.h"
#include "server/cli/doctor/report.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static struct doctor_report machine;
static struct profile profile;
static struct findings found;

static const char *codes(const struct findings *findings) {
    static char text[512];
    int length = 0;
    *text = '\0';
    for (int i = 0; i < findings->count; i++)
        length += snprintf(text + length, sizeof text - length, "%s%s", i ? " " : "",
                           findings->list[i].code);
    return text;
}

static void reset_machine(void) {
    machine = (struct doctor_report){
        .host = {.affinity_cpus = 4, .cores = 4}, .budget = {4}, .threads = 4};
}

/* Leaves the machine healthy again. */
static const char *judge_machine(void) {
    report_diagnose_machine(&machine);
    const char *text = codes(&machine.findings);
    buffer_free(&machine.variables);
    buffer_free(&machine.openmp);
    reset_machine();
    return text;
}

TEST(waiting_is_blamed_on_its_first_cause) {
    reset_machine();
    struct pressure waiting = {.running_ns = NS_PER_S, .waiting_ns = NS_PER_S};
    machine.during = waiting;
    ck_assert_str_eq(judge_machine(), "busy_neighbours");
    waiting.periods = 10;
    waiting.throttled_periods = 5;
    machine.during = waiting;
    ck_assert_str_eq(judge_machine(), "throttled");
    machine.during = waiting;
    machine.threads = 8;
    ck_assert_str_eq(judge_machine(), "too_many_threads");
    machine.before = waiting;
    ck_assert_str_eq(judge_machine(), "throttled_earlier");
    machine.during = (struct pressure){.ticks = 100, .stolen_ticks = 30};
    ck_assert_str_eq(judge_machine(), "stolen_time");
    machine.during = (struct pressure){10, 1, 1, 100, 2, NS_PER_S, NS_PER_S / 10};
    ck_assert_str_eq(judge_machine(), "");
}

TEST(hardware_is_judged) {
    reset_machine();
    machine.host = (struct host){.governor = "powersave", .cpufreq_driver = "intel_pstate"};
    ck_assert_str_eq(judge_machine(), "");
    machine.host = (struct host){.governor = "powersave", .cpufreq_driver = "acpi-cpufreq"};
    ck_assert_str_eq(judge_machine(), "slow_governor");
    machine.host = (struct host){.cores = 2, .memory_bytes = 1000, .gpu_driver = "470"};
    machine.why_no_gpu = "it is too old";
    ck_assert_str_eq(judge_machine(), "shared_cores low_memory unused_gpu");
    buffer_append(&machine.openmp, "/a\0/b", 6);
    ck_assert_str_eq(judge_machine(), "several_openmp_runtimes");
}

TEST(only_harmful_variables_are_findings) {
    static const char *const cases[][2] = {{"OMP_NUM_THREADS=4", ""},
                                           {"MKL_NUM_THREADS=5", "inherited_threads"},
                                           {"OMP_THREAD_LIMIT=2", "thread_limit"},
                                           {"OMP_THREAD_LIMIT=", ""},
                                           {"OMP_PROC_BIND=FALSE", ""},
                                           {"OMP_PROC_BIND=close", "bound_threads"},
                                           {"OMP_PROC=close", ""},
                                           {"OMP_WAIT_POLICY=PASSIVE", ""},
                                           {"OMP_WAIT_POLICY=ACTIVE", "spinning_threads"},
                                           {"ONEDNN_MAX_CPU_ISA=AVX", "limited_instructions"}};
    reset_machine();
    for (int i = 0; i < LENGTH(cases); i++) {
        buffer_append(&machine.variables, cases[i][0], strlen(cases[i][0]) + 1);
        ck_assert_str_eq(judge_machine(), cases[i][1]);
    }
}

/* Beside 100 ms of a healthy product, on a device of 100 GFLOP/s and 10 GB/s. */
static const char *judge_operator(struct operator_call call, double ms, bool disturbed) {
    profile = (struct profile){.peak_gflops = 100, .copy_gb_per_s = 10, .operators_ms = 100 + ms};
    profile.rows[profile.row_count++] = (struct profile_row){call, 1, ms};
    profile.rows[profile.row_count++] = (struct profile_row){{"linear", .flops = 8e9}, 1, 100};
    found.count = 0;
    report_diagnose_operators(&profile, disturbed, &found);
    return codes(&found);
}

TEST(a_layer_that_has_fallen_off_a_cliff_is_named_with_its_layout) {
    struct operator_call call = {"conv_transpose3d", "[4, 256]", .strided = true, .flops = 34e9};
    ck_assert_str_eq(judge_operator(call, 93000, false), "slow_operator");
    ASSERT_HAS(found.list->message, "conv_transpose3d is abnormally slow");
    ASSERT_HAS(found.list->advice, ".contiguous()");
    ck_assert_str_eq(judge_operator(call, 93000, true), "dominant_operator disturbed_timing");
    ck_assert_str_eq(judge_operator(call, 1000, false), "dominant_operator");
}

TEST(little_arithmetic_is_no_alarm) {
    struct operator_call depthwise = {"conv2d", .flops = 1e7, .bytes = 1e8};
    ck_assert_str_eq(judge_operator(depthwise, 100, false), "");
    struct operator_call minor = {"max_pool2d", .bytes = 1000};
    ck_assert_str_eq(judge_operator(minor, 10, false), "dominant_operator");
    ck_assert_str_eq(found.list->operator_name, "linear");
    ck_assert_str_eq(judge_operator(minor, 100, false), "slow_operator");
    ck_assert_str_eq(judge_operator((struct operator_call){"lstm", .bytes = 1000}, 100, false), "");
}

TEST(a_loop_over_elements_is_a_problem_and_many_real_calls_are_not) {
    judge_operator((struct operator_call){"select"}, 60, false);
    for (int calls = 5000; calls <= 50000; calls *= 10) {
        profile.rows[0].calls = calls;
        found.count = 0;
        report_diagnose_operators(&profile, false, &found);
        ck_assert_str_eq(codes(&found),
                         calls == 5000 ? "dominant_operator" : "dominant_operator tiny_operators");
    }
}

TEST(float64_is_named_even_when_it_is_not_abnormal) {
    struct operator_call call = {"conv2d", .doubles = true, .flops = 8e9};
    ck_assert_str_eq(judge_operator(call, 300, false), "dominant_operator");
    ASSERT_HAS(found.list->advice, "float64");
}
