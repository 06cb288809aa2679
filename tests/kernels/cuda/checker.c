/* Compares the GPU's kernels with plain references, on seeded random shapes. CMakeLists.txt builds
 * it for the emulator, for the simulation's stand-ins and for a real GPU.
 *
 *     check_gpu_kernels [--seed N] [--cases N] [--only chain|activation|keypoints|nearest|image]
 */
#include "tests/kernels/cuda/checker.h"

#include "runtime/cuda/library.h"
#include "tests/kernels/cuda/backend.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* With this many, the checks launch every kernel whatever the seed. */
enum { FEWEST_CASES = 40, MAX_SUBJECTS = 32 };

struct checker checker;
static int launches[KERNEL_COUNT];
static struct subject {
    const char *name;
    int checks;
    double worst;
} subjects[MAX_SUBJECTS];

/* The linker puts these two between the host code's files. */
// NOLINTBEGIN(bugprone-reserved-identifier)
__typeof__(launch) __real_launch, __wrap_launch;
__typeof__(launch_count_multiprocessors) __real_launch_count_multiprocessors,
    __wrap_launch_count_multiprocessors;

enum status __wrap_launch(void *stream, enum kernel kernel, struct grid grid, const void *arguments,
                          struct error *error) {
    if (checker.on_launch && !checker.on_launch(kernel, grid, arguments)) return ST_OK;
    launches[kernel]++;
    return __real_launch(stream, kernel, grid, arguments, error);
}

enum status __wrap_launch_count_multiprocessors(int *count, struct error *error) {
    TRY(__real_launch_count_multiprocessors(count, error));
    *count = checker.multiprocessors;
    return ST_OK;
}
// NOLINTEND(bugprone-reserved-identifier)

static void describe_case(void) {
    if (checker.describe) checker.describe();
}

void expect_within(const char *name, double error, double tolerance) {
    struct subject *subject = subjects;
    while (subject->name && strcmp(subject->name, name) != 0) subject++;
    *subject = (struct subject){name, subject->checks + 1, fmax(subject->worst, error)};
    if (error <= tolerance) return;
    printf("FAILED %s, error %.1e\n", name, error);
    exit(1);
}

void expect_ok(enum status status) {
    if (status == ST_OK) return;
    printf("FAILED: %s\n", checker.error.message);
    exit(1);
}

static void end_case(void) {
    device_release();
    release_blocks(0);
    checker.on_launch = NULL;
    checker.describe = NULL;
}

static void expect_every_kernel_ran(void) {
#define NAME(file, name, ...) #name,
    static const char *const names[] = {ALL_KERNELS(NAME)};
    for (int i = 0; i < KERNEL_COUNT; i++) {
        if (!launches[i]) printf("no case launched %s\n", names[i]);
        expect_within("kernels not launched", !launches[i], 0);
    }
}

static void run_cases(long cases, const char *only) {
    static const struct {
        const char *name;
        void (*check)(int number);
        int times;
    } checks[] = {{"chain", check_gpu_chain, 3},
                  {"activation", check_gpu_activation, 1},
                  {"keypoints", check_gpu_keypoints, 1},
                  {"nearest", check_gpu_nearest, 1},
                  {"image", check_gpu_image, 4}};
    for (int i = 0; i < LENGTH(checks); i++) {
        if (only && strcmp(only, checks[i].name) != 0) continue;
        for (int number = 0; number < cases * checks[i].times; number++) {
            checks[i].check(number);
            end_case();
        }
    }
    if (only) return;
    check_gpu_slices();
    end_case();
    check_gpu_limits();
    end_case();
    check_gpu_code_choice();
    if (cases >= FEWEST_CASES) expect_every_kernel_ran();
}

static int report_checks(void) {
    int checks = 0;
    printf("%-24s%7s%13s\n", "", "checks", "worst error");
    for (const struct subject *subject = subjects; subject->name; checks += subject++->checks)
        printf("%-24s%7d%13.1e\n", subject->name, subject->checks, subject->worst);
    printf("GPU kernels: %d passed\n", checks);
    return checks ? 0 : 1;
}

int main(int argc, char **argv) {
    long seed = (long)time(NULL);
    long cases = FEWEST_CASES;
    const char *only = NULL;
    for (int i = 1; i < argc; i += 2) {
        const char *flag = i + 1 < argc ? argv[i] : "";
        if (strcmp(flag, "--seed") == 0)
            seed = strtol(argv[i + 1], NULL, 10);
        else if (strcmp(flag, "--cases") == 0)
            cases = strtol(argv[i + 1], NULL, 10);
        else if (strcmp(flag, "--only") == 0)
            only = argv[i + 1];
        else
            cases = 0;
    }
    if (cases < 1) {
        fprintf(stderr, "usage: %s [--seed N] [--cases N] [--only CHECK]\n", argv[0]);
        return 2;
    }
    printf("seed %ld\n", seed);
    fflush(stdout);
    random_seed((uint64_t)seed);
    checker.stream = backend_open();
    if (atexit(describe_case)) abort();
    expect_ok(cuda_kernels_open(0, &checker.kernels, &checker.error));
    run_cases(cases, only);
    return report_checks();
}
