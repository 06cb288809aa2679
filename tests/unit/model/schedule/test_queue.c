/* Real threads on a real queue, with models that only count. A lost wake-up shows as a timeout. */
#include "model/schedule/queue.h"
#include "proto/image/image.h"
#include "runtime/os/thread.h"
#include "tests/unit/unit.h"

#include <sched.h>
#include <stdio.h>

enum { THREADS = 4, JOBS = 600, MODELS = 3, SLOTS = 1 + 2 + 4, CODECS = 2 };

static struct queue queue;
static struct model models[MODELS];
static struct job jobs[JOBS];
static atomic_int ends[JOBS], runs[JOBS], threads_in_use, running[MODELS], decodes, faults;
static atomic_bool stopping;
static sem_t ended;

static void occupy(int threads) {
    faults += atomic_fetch_add(&threads_in_use, threads) + threads > THREADS;
    sched_yield();
    threads_in_use -= threads;
}

static void *work(void *slot) {
    while (!stopping) {
        struct batch batch;
        struct batch_run run;
        if (!queue_take(&queue, slot, LOAD_NONE, &batch, &run)) continue;
        faults += ++running[run.model - models] > run.model->schedule.workers;
        faults += run.level != ((struct worker_slot *)slot)->level;
        occupy(run.threads);
        running[run.model - models]--;
        for (int i = 0; i < batch.count; i++) {
            runs[batch.jobs[i] - jobs]++;
            queue_to_encode(&queue, batch.jobs[i]);
        }
        queue_end_run(&queue, &run, 1000, 0);
    }
    return NULL;
}

static void *code(void *unused) {
    (void)unused;
    struct codec codec = {0};
    for (enum codec_work kind; (kind = queue_take_codec_work(&queue, &codec)) != CODEC_STOP;) {
        decodes += kind == CODEC_DECODE;
        if (kind == CODEC_DECODE && queue_decoded(&queue, codec.job, WAKE_NOW)) continue;
        ends[codec.job - jobs]++;
        sem_post(&ended);
    }
    return NULL;
}

static void submit(struct job *job, int number) {
    job_init(job, &models[number % 7 % MODELS]);
    job->input = (struct model_input){.finite = true, .tensors.count = 1};
    job->input.tensors.items->tensor = image_layout(DT_UINT8, 8 + number % 2, 8, 3);
    job->options.priority = number % 11 == 0;
    if (number % 5 == 0) snprintf(job->options.latest, 8, "%d", number % 3);
    if (!queue_add(&queue, job, number % 3 != 1)) return;
    decodes++;
    ck_assert(queue_decoded(&queue, job, WAKE_IF_FULL));
}

static void run_mixture(uint64_t max_wait_ns) {
    struct worker_slot slots[SLOTS];
    pthread_t threads[SLOTS + CODECS];
    queue_init(&queue, (struct batcher){100000, max_wait_ns, team_sizes_make(THREADS, 0)},
               SIZE_MAX);
    sem_init(&ended, 0, 0);
    for (int i = 0; i < MODELS; i++) {
        models[i] = (struct model){
            .placed.devices = 1, .verified.max_batch = 3, .schedule.workers = 1 << i};
        models[i].schedule.tuner.last_levels[GOAL_THROUGHPUT] = i;
        models[i].verified.kind =
            input_kind(&(struct model_input){.tensors = {.count = 1, .items[0].tensor.rank = 3}});
    }
    for (int i = 0; i < SLOTS + CODECS; i++) {
        if (i < SLOTS) slots[i] = (struct worker_slot){CPU_INDEX, i < 1 ? 0 : i < 3 ? 1 : 2};
        pthread_create(&threads[i], NULL, i < SLOTS ? work : code, i < SLOTS ? &slots[i] : NULL);
    }
    for (int i = 0; i < JOBS; i++) {
        submit(&jobs[i], i);
        if (i % 13 == 0) {
            jobs[i / 2].cancelled = true;
            queue_withdraw(&queue, &jobs[i / 2]);
        }
        if (i % 100) continue;
        queue_reserve_cpu(&queue);
        int decodes_before = decodes;
        for (int more = 0; more < 2 * CODECS; more++) {
            i++;
            submit(&jobs[i], i);
            occupy(THREADS);
        }
        faults += decodes != decodes_before;
        queue_release_cpu(&queue);
    }
    queue_flush(&queue);
    for (int i = 0; i < JOBS; i++) semaphore_wait(&ended);
    stopping = true;
    queue_stop_codecs(&queue);
    for (int i = 0; i < SLOTS; i++) queue_interrupt(&queue, &slots[i]);
    for (int i = 0; i < SLOTS + CODECS; i++) pthread_join(threads[i], NULL);

    ck_assert_int_eq(faults, 0);
    for (int i = 0; i < JOBS; i++) {
        ck_assert_int_eq(ends[i], 1);
        if (!jobs[i].cancelled) ck_assert_int_eq(runs[i], jobs[i].error.status != ST_SUPERSEDED);
    }
    for (int i = 0; i < MODELS; i++) ck_assert_int_eq(models[i].schedule.waiting, 0);
    ck_assert(!queue.busy_threads && !queue.cpu_codecs && !queue.batcher.models &&
              !queue.decode_queue.models);
    queue_dispose(&queue);
}

TEST(every_job_ends_once_and_workers_and_reservations_stay_within_the_budget) {
    run_mixture(0);
}

TEST(so_it_is_while_batches_wait_to_fill) {
    run_mixture(200000);
}

TEST(one_more_codec_takes_only_a_small_file_while_large_ones_hold_the_rest) {
    enum { LARGE_BYTES = 4 << 20 };
    struct codec codecs[CODECS + 1] = {0};
    queue_init(&queue, (struct batcher){100000, 0, team_sizes_make(THREADS, 0)}, SIZE_MAX);
    queue.max_codecs = CODECS;
    queue_stop_codecs(&queue); /* so that one with nothing to take returns */
    models[0] = (struct model){.placed.devices = 1, .verified.max_batch = 3};
    for (int i = 0; i < CODECS + 2; i++) {
        job_init(&jobs[i], &models[0]);
        jobs[i].sent_bytes = i <= CODECS ? LARGE_BYTES : LARGE_BYTES / 4;
    }
    for (int i = 0; i <= CODECS; i++) {
        queue_add(&queue, &jobs[i], false);
        ck_assert_int_eq(queue_take_codec_work(&queue, &codecs[i]),
                         i < CODECS ? CODEC_DECODE : CODEC_STOP);
    }
    struct job *small = &jobs[CODECS + 1];
    queue_add(&queue, small, false);
    ck_assert_int_eq(queue_take_codec_work(&queue, &codecs[CODECS]), CODEC_DECODE);
    ck_assert_ptr_eq(codecs[CODECS].job, small);

    small->cancelled = true;
    ck_assert(!queue_decoded(&queue, small, WAKE_NOW));
    queue.jobs = CODECS + 2;
    queue_withdraw(&queue, &jobs[CODECS]);
    ck_assert_int_eq(queue.jobs, CODECS + 1); /* before any codec thread has seen it */
    queue_to_encode(&queue, small);
    ck_assert_int_eq(queue_take_codec_work(&queue, &codecs[CODECS]), CODEC_ENCODE);
    ck_assert_ptr_eq(codecs[CODECS].job, small);
    ck_assert_ptr_eq(queue.to_encode.last, &jobs[CODECS]);
    queue_dispose(&queue);
}
