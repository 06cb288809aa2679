/* A block's threads, its barriers and its shared memory. */

/* The fortified longjmp refuses to change stacks. swapcontext would make a system call each time.
 */
#undef _FORTIFY_SOURCE

#include "tests/kernels/cuda/emulator/emulator.h"
#include "tests/kernels/harness.h"

#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

enum { LANES = 32, MAX_WARPS = 32, STACK_BYTES = (64 << 10) + 256, MAX_COPIES = 16 };

dim3 threadIdx, blockIdx, blockDim;

struct fibre {
    jmp_buf place;
    bool exists;
    int copy_count;
    struct {
        void *to;
        const void *from; /* NULL for zeros */
    } copies[MAX_COPIES];
};

/* Its sets of lanes have a bit for each. */
struct warp {
    uint32_t ready, at_barrier, at_operation;
    void (*operate)(void *operands[LANES]);
    void *operands[LANES];
};

static struct fibre fibres[MAX_WARPS * LANES];
static struct warp warps[MAX_WARPS];
static jmp_buf scheduler;
static struct {
    const char *name;
    void (*kernel)(const void *arguments);
    const void *arguments;
} running;
static struct {
    char *start;
    size_t bytes;
} shared;

void emulator_mistake(const char *what) {
    printf("emulated CUDA: %s, in %s, block %u,%u,%u, thread %u\n", what, running.name, blockIdx.x,
           blockIdx.y, blockIdx.z, threadIdx.x);
    exit(1);
}

/* The kernels are compiled to trap. These signals come from their own code, where it is safe to
 * print. */
static void report_signal(int number) {
    if (!running.name) {
        signal(number, SIG_DFL);
        return;
    }
    emulator_mistake(number == SIGSEGV
                         ? "an access outside a buffer"
                         : "a misaligned access, an index out of range or an overflow");
}

/* __shared__ is thread_local, which nothing else in the program is. That gathers every kernel's
 * into one stretch; GCC would ignore a section's name in a template. */
static int find_shared(struct dl_phdr_info *program, size_t bytes, void *unused) {
    (void)bytes, (void)unused;
    shared.start = program->dlpi_tls_data;
    for (int i = 0; i < program->dlpi_phnum; i++)
        if (program->dlpi_phdr[i].p_type == PT_TLS) shared.bytes = program->dlpi_phdr[i].p_memsz;
    return 1;
}

bool emulator_is_shared(const void *address) {
    return (uintptr_t)address - (uintptr_t)shared.start < shared.bytes;
}

static void yield(void) {
    if (!_setjmp(fibres[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static void run_fibre(void) {
    for (;;) {
        running.kernel(running.arguments);
        if (fibres[threadIdx.x].copy_count) emulator_mistake("a copy was never waited for");
        yield();
    }
}

static void start_fibre(struct fibre *fibre) {
    static char stacks[MAX_WARPS * LANES][STACK_BYTES];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[fibre - fibres], .ss_size = STACK_BYTES};
    makecontext(&context, run_fibre, 0);
    fibre->exists = true;
    setcontext(&context);
}

static void resume(unsigned thread) {
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    if (fibres[thread].exists) _longjmp(fibres[thread].place, 1);
    start_fibre(&fibres[thread]);
}

void emulator_sync_block(void) {
    warps[threadIdx.x / LANES].at_barrier |= 1U << threadIdx.x % LANES;
    yield();
}

void emulator_sync_warp(void (*operate)(void *operands[LANES]), void *operands) {
    struct warp *warp = &warps[threadIdx.x / LANES];
    if (warp->at_operation && warp->operate != operate)
        emulator_mistake("a warp's lanes are at different instructions");
    warp->operate = operate;
    warp->operands[threadIdx.x % LANES] = operands;
    warp->at_operation |= 1U << threadIdx.x % LANES;
    if (warp->at_operation == UINT32_MAX) {
        operate(warp->operands);
        warp->at_operation = 0;
        warp->ready = UINT32_MAX;
    }
    yield();
}

void emulator_copy_async(void *to, const void *from, bool inside) {
    struct fibre *fibre = &fibres[threadIdx.x];
    if (!emulator_is_shared(to) || ((uintptr_t)to | (uintptr_t)from) % 16)
        emulator_mistake("a copy is misaligned, or not to shared memory");
    if (fibre->copy_count == MAX_COPIES) emulator_mistake("too many copies are waiting");
    fibre->copies[fibre->copy_count].to = memset(to, 0xff, 16);
    fibre->copies[fibre->copy_count++].from = inside ? from : NULL;
}

void emulator_wait_for_copies(void) {
    static const char zeros[16];
    struct fibre *fibre = &fibres[threadIdx.x];
    for (int i = 0; i < fibre->copy_count; i++)
        memcpy(fibre->copies[i].to, fibre->copies[i].from ? fibre->copies[i].from : zeros, 16);
    fibre->copy_count = 0;
}

/* Runs each lane as far as its next wait. An odd step visits them all. */
static void advance_warp(int index) {
    struct warp *warp = &warps[index];
    uint32_t lanes = warp->ready;
    unsigned lane = random_between(0, LANES - 1), step = random_between(0, LANES - 1) | 1;
    warp->ready = 0;
    for (int i = 0; i < LANES; i++, lane = (lane + step) % LANES)
        if (lanes >> lane & 1) resume(index * LANES + lane);
    if (warp->at_operation) emulator_mistake("some lanes missed their warp's instruction");
}

/* A warp runs for a burst of any length, so that it may get far ahead of the others. */
static void run_to_barrier(int count) {
    int waiting[MAX_WARPS];
    for (int i = 0; i < count; i++) waiting[i] = i;
    while (count) {
        int *chosen = &waiting[random_between(0, count - 1)];
        for (int burst = 1 << random_between(0, 12); burst && warps[*chosen].ready; burst--)
            advance_warp(*chosen);
        if (!warps[*chosen].ready) *chosen = waiting[--count];
    }
}

/* As on a GPU, a barrier does not wait for threads that have returned. */
static void run_block(int count) {
    if (shared.bytes) memset(shared.start, 0xff, shared.bytes);
    for (int i = 0; i < count; i++) warps[i] = (struct warp){.ready = UINT32_MAX};
    for (uint32_t any = 1; any;) {
        run_to_barrier(count);
        any = 0;
        for (int i = 0; i < count; i++) {
            any |= warps[i].ready = warps[i].at_barrier;
            warps[i].at_barrier = 0;
        }
    }
}

void emulator_launch(const char *name, dim3 blocks, unsigned threads,
                     void (*kernel)(const void *arguments), const void *arguments) {
    running.name = name;
    running.kernel = kernel;
    running.arguments = arguments;
    size_t count = (size_t)blocks.x * blocks.y * blocks.z;
    if (!count || blocks.y > 65535 || blocks.z > 65535 || threads % LANES || !threads ||
        threads > MAX_WARPS * LANES)
        emulator_mistake("CUDA would refuse the grid");
    dl_iterate_phdr(find_shared, NULL);
    static const int faults[] = {SIGSEGV, SIGILL, SIGTRAP};
    for (int i = 0; i < LENGTH(faults); i++)
        sigaction(faults[i], &(struct sigaction){.sa_handler = report_signal}, NULL);
    blockDim = (dim3){threads, 1, 1};
    bool is_reversed = random_between(0, 1);
    for (size_t i = 0; i < count; i++) {
        size_t block = is_reversed ? count - 1 - i : i;
        blockIdx =
            (dim3){block % blocks.x, block / blocks.x % blocks.y, block / blocks.x / blocks.y};
        run_block((int)threads / LANES);
    }
    running.name = NULL;
}
