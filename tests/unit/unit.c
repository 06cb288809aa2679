#include "tests/unit/unit.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

static SRunner *runner;
static int blocks_held;
static int successes_left = -1;
static uint64_t random_state;
static char folder[64];

static void *allocate(struct allocator *allocator, size_t bytes) {
    (void)allocator;
    void *memory;
    if (successes_left == 0 || posix_memalign(&memory, ALLOCATOR_ALIGNMENT, bytes) != 0)
        return NULL;
    if (successes_left > 0) successes_left--;
    blocks_held++;
    return memory;
}

static void release(struct allocator *allocator, void *memory) {
    (void)allocator;
    blocks_held -= memory != NULL;
    free(memory);
}

struct allocator *const test_allocator = &(struct allocator){allocate, release};

void fail_allocations_after(int successes) {
    successes_left = successes;
}

uint32_t random_bits(void) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 32);
}

const char *test_folder(void) {
    if (!*folder) {
        snprintf(folder, sizeof folder, "/tmp/saccade-unit-XXXXXX");
        ck_assert_ptr_nonnull(mkdtemp(folder));
    }
    return folder;
}

const char *write_test_file(const char *name, const char *text) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", test_folder(), name);
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    fputs(text, file);
    fclose(file);
    return path;
}

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *walk) {
    (void)about;
    (void)type;
    (void)walk;
    return remove(path);
}

static void tear_down(void) {
    if (*folder) nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    ck_assert_int_eq(blocks_held, 0);
}

void unit_register(const TTest *test) {
    static const char *file;
    static TCase *cases;
    if (!runner) runner = srunner_create(NULL);
    if (!file || strcmp(file, test->file) != 0) {
        file = test->file;
        Suite *suite = suite_create(strrchr(file, '/') + 1);
        cases = tcase_create("all");
        tcase_add_checked_fixture(cases, NULL, tear_down);
        tcase_set_timeout(cases, 120);
        suite_add_tcase(suite, cases);
        srunner_add_suite(runner, suite);
    }
    tcase_add_test(cases, test);
}

int main(void) {
    const char *seed = getenv("UNIT_SEED");
    random_state = seed ? strtoull(seed, NULL, 10) : (uint64_t)time(NULL);
    printf("UNIT_SEED=%llu\n", (unsigned long long)random_state);
    srunner_set_fork_status(runner, CK_FORK); /* Tests change the environment and the allocator. */
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
