/* The simulated runtime's streams, each a thread, and the events between them. */
#include "tests/cuda_sim/state.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BYTES_PER_US = 100000 };
/* Shorter kernels sleep together, since on a busy machine each sleep lasts a whole time slice. */
enum { LEAST_SLEEP_US = 500 };

struct task {
    const char *kind; /* "in", "out" or "kernel" */
    struct progress after;
    long mean_us;
    void *to;
    const void *from;
    size_t bytes;
    struct task *next;
};

struct CUevent_st {
    int gpu;
    bool sleeps, is_timed, recorded;
    double clock_us;
    struct progress after;
};

static void merge(struct progress *into, const struct progress *other) {
    for (int i = 0; i < SIM_MAX_STREAMS; i++)
        if (other->tasks[i] > into->tasks[i]) into->tasks[i] = other->tasks[i];
}

static cudaError_t sleep_until(struct progress goal, int gpu) {
    for (int i = 0; i < SIM_MAX_STREAMS; i++)
        while (sim.done.tasks[i] < goal.tasks[i] && !sim.failures[gpu])
            pthread_cond_wait(&sim.changed, &sim.lock);
    return sim.failures[gpu];
}

static cudaError_t host_waits(struct progress goal, int gpu) {
    cudaError_t code = sleep_until(goal, gpu);
    if (code == cudaSuccess) merge(&sim.known, &goal);
    return code;
}

/* A copy's bytes move at its end, which is as late as CUDA allows. */
static void perform(cudaStream_t stream, const struct task *task) {
    uint64_t start_ns = state_now_ns();
    bool is_kernel = !task->to;
    pthread_mutex_unlock(&sim.lock);
    stream->owed_us += task->mean_us / 2 + rand_r(&stream->seed) % (task->mean_us + 1);
    if (!is_kernel || stream->owed_us >= LEAST_SLEEP_US) {
        usleep(stream->owed_us);
        stream->owed_us = 0;
    }
    while (is_kernel && state_has_file("hold")) usleep(1000);
    if (!is_kernel) memcpy(task->to, task->from, task->bytes);
    pthread_mutex_lock(&sim.lock);
    if (is_kernel && (long)sim.done.tasks[stream->id] >= sim_setting("SIM_FAULT_AFTER", 0) &&
        state_remove_file("fault"))
        sim.failures[stream->gpu] = cudaErrorIllegalAddress;
    state_trace(stream->gpu, task->kind, start_ns, task->bytes);
}

static void *run_stream(void *argument) {
    cudaStream_t stream = argument;
    pthread_setname_np(pthread_self(), "sim-stream");
    LOCKED;
    for (;;) {
        while (!stream->first && !stream->stopping) pthread_cond_wait(&stream->given, &sim.lock);
        struct task *task = stream->first;
        if (!task) return NULL;
        stream->first = task->next;
        if (sleep_until(task->after, stream->gpu) == cudaSuccess) perform(stream, task);
        free(task);
        sim.done.tasks[stream->id]++;
        pthread_cond_broadcast(&sim.changed);
    }
}

static void enqueue(cudaStream_t stream, struct task wanted) {
    struct task *task = malloc(sizeof *task);
    if (!task) abort();
    *task = wanted;
    task->after = stream->after;
    stream->after.tasks[stream->id]++;
    stream->clock_us += (double)task->mean_us;
    if (task->to) stream->last_copy = stream->after.tasks[stream->id];
    *(stream->first ? &stream->last->next : &stream->first) = task;
    stream->last = task;
    pthread_cond_signal(&stream->given);
}

cudaStream_t sim_pool_stream(void) {
    static struct CUstream_st stream;
    return &stream;
}

static cudaError_t check_stream(cudaStream_t stream) {
    if (!stream) sim_mistake("work went to the default stream, which stops overlap");
    if (stream == sim_pool_stream()) sim_mistake("work ran on the stream that is only for capture");
    if (stream->gpu != sim_current_gpu()) sim_mistake("a stream of another GPU was used");
    return state_report(sim.failures[stream->gpu]);
}

static void check_recorded(cudaEvent_t event) {
    if (!event->recorded && !sim.failures[event->gpu])
        sim_mistake("a wait on an event that was never recorded");
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *made, unsigned flags) {
    LOCKED;
    if (!(flags & cudaStreamNonBlocking)) sim_mistake("a stream synchronises with the default one");
    cudaStream_t stream = calloc(1, sizeof *stream);
    if (!stream || sim.stream_count == SIM_MAX_STREAMS) abort();
    pthread_cond_init(&stream->given, NULL);
    stream->id = sim.stream_count++;
    stream->gpu = sim_current_gpu();
    stream->seed = sim_setting("SIM_SEED", 1) * SIM_MAX_STREAMS + stream->id;
    if (pthread_create(&stream->thread, NULL, run_stream, stream) != 0) abort();
    sim.live_objects++;
    *made = sim.streams[stream->id] = stream;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    {
        LOCKED;
        stream->stopping = true;
        sim.streams[stream->id] = NULL;
        sim.live_objects--;
        pthread_cond_signal(&stream->given);
    }
    pthread_join(stream->thread, NULL);
    pthread_cond_destroy(&stream->given);
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    LOCKED;
    cudaError_t code = check_stream(stream);
    if (code != cudaSuccess) return code;
    bool inward = kind == cudaMemcpyHostToDevice;
    memory_use(stream, from, bytes, false, !inward);
    memory_use(stream, to, bytes, true, inward);
    enqueue(stream, (struct task){inward ? "in" : "out", .mean_us = sim_setting("SIM_COPY_US", 200),
                                  sim_host_address(to), sim_host_address(from), bytes});
    return cudaSuccess;
}

void sim_kernel_uses(cudaStream_t stream, const void *address, size_t bytes, bool writes) {
    LOCKED;
    if (check_stream(stream) != cudaSuccess) return;
    memory_use(stream, address, bytes, writes, true);
    struct progress inputs = stream->after;
    inputs.tasks[stream->id] = stream->last_copy;
    stream->clock_us += (double)bytes / BYTES_PER_US;
    sleep_until(inputs, stream->gpu);
}

unsigned long sim_launch(cudaStream_t stream, int kernels, int own_kernels) {
    while (state_thread_is("saccade-load") && state_has_file("slow")) {
        sim_note("stopped");
        usleep(10000);
    }
    long each_us = sim_setting("SIM_KERNEL_US", 20);
    LOCKED;
    if (check_stream(stream) != cudaSuccess) return 0;
    enqueue(stream,
            (struct task){"kernel",
                          .mean_us = kernels * each_us +
                                     own_kernels * sim_setting("SIM_OWN_KERNEL_US", each_us)});
    return stream->after.tasks[stream->id];
}

bool sim_has_passed(cudaStream_t stream, unsigned long task) {
    LOCKED;
    return sim.known.tasks[stream->id] >= task || sim.failures[stream->gpu];
}

void sim_wait_for(cudaStream_t stream) {
    LOCKED;
    uint64_t start_ns = state_now_ns();
    if (!sim.waits_sleep[stream->gpu]) sim_mistake("a wait in libtorch would spin");
    host_waits(stream->after, stream->gpu);
    state_trace(stream->gpu, "wait", start_ns, 0);
}

cudaError_t streams_drain(int gpu) {
    struct progress everything = {0};
    for (int i = 0; i < sim.stream_count; i++)
        if (sim.streams[i] && sim.streams[i]->gpu == gpu)
            merge(&everything, &sim.streams[i]->after);
    return host_waits(everything, gpu);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    LOCKED;
    if (sim_is_serving()) sim_mistake("a stream was synchronised while serving");
    return state_report(host_waits(stream->after, stream->gpu));
}

cudaError_t cudaDeviceSynchronize(void) {
    LOCKED;
    if (sim_is_serving()) sim_mistake("the device was synchronised while serving");
    return state_report(streams_drain(sim_current_gpu()));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    LOCKED;
    bool is_timed = !(flags & cudaEventDisableTiming);
    if (!is_timed && sim_thread_serves()) sim_mistake("an event was created while serving");
    *event = malloc(sizeof **event);
    if (!*event) abort();
    **event = (struct CUevent_st){sim_current_gpu(), .sleeps = flags & cudaEventBlockingSync,
                                  .is_timed = is_timed};
    sim.live_objects++;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    LOCKED;
    free(event);
    sim.live_objects--;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    LOCKED;
    cudaError_t code = check_stream(stream);
    if (event->gpu != stream->gpu) sim_mistake("an event was recorded on another GPU");
    event->recorded = true;
    event->clock_us = stream->clock_us;
    event->after = stream->after;
    return code;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    (void)flags;
    LOCKED;
    check_recorded(event);
    merge(&stream->after, &event->after);
    return check_stream(stream);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    LOCKED;
    check_recorded(event);
    if (!event->sleeps) sim_mistake("a wait on an event would spin");
    return state_report(host_waits(event->after, sim_current_gpu()));
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    LOCKED;
    if (!start->is_timed || !end->is_timed) sim_mistake("an event that keeps no time was timed");
    *ms = (float)((end->clock_us - start->clock_us) / 1000);
    return cudaSuccess;
}
