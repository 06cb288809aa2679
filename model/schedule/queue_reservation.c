/* The part of the queue that reserves the CPU for a model that is being loaded, one run at a time.
 * Its timings are then its own, and requests go on between them with at least half of the time. */
#include "model/schedule/queue.h"

#include "runtime/os/clock.h"

#define MAX_RESERVATION_NS (2 * NS_PER_S)
/* Runs that follow each other closely share a slice, or each would wait out a whole batch. */
#define GAP_NS (3 * NS_PER_MS)
#define MIN_SLICE_NS (20 * NS_PER_MS)
#define MAX_SLICE_NS (500 * NS_PER_MS)
#define MAX_CODEC_WAIT_NS (100 * NS_PER_MS)

static void wake(struct queue *queue) {
    queue_wake_cpu(queue);
    queue_wake_codec(queue);
}

static bool codecs_work_for_cpu(const struct queue *queue) {
    const struct job *to_encode = queue->to_encode.first;
    return queue->cpu_codecs || (to_encode && !model_is_on_gpu(to_encode->model));
}

static bool cpu_has_work(const struct queue *queue) {
    for (const struct model *model = queue->batcher.models; model;
         model = model->schedule.next_ready)
        if (!model_is_on_gpu(model) && !model->schedule.holds) return true;
    for (const struct model *model = queue->decode_queue.models; model;
         model = model->schedule.next_to_decode)
        if (!model_is_on_gpu(model) && !model->schedule.holds) return true;
    return queue->busy_threads || queue->cpu_codecs;
}

/* The last batch's replies would be encoded on the very cores that are being timed. */
static void await_quiet(struct queue *queue) {
    while (queue->busy_threads) queue_sleep(queue, &queue->run_ended, 0);
    uint64_t end_ns = clock_now_ns() + MAX_CODEC_WAIT_NS;
    while (codecs_work_for_cpu(queue) && clock_now_ns() < end_ns)
        queue_sleep(queue, &queue->run_ended, end_ns);
}

static void begin_slice(struct queue *queue) {
    struct cpu_reservation *reservation = &queue->reservation;
    reservation->until_ns = 0;
    wake(queue);
    while (cpu_has_work(queue) && clock_now_ns() < reservation->rest_end_ns)
        queue_sleep(queue, &queue->run_ended, reservation->rest_end_ns);
    uint64_t asked_ns = clock_now_ns();
    reservation->is_wanted = true;
    await_quiet(queue);
    reservation->is_wanted = false;
    reservation->slice_began_ns = clock_now_ns();
    uint64_t waited_ns = reservation->slice_began_ns - asked_ns;
    reservation->slice_ns = waited_ns < MIN_SLICE_NS   ? MIN_SLICE_NS
                            : waited_ns > MAX_SLICE_NS ? MAX_SLICE_NS
                                                       : waited_ns;
}

uint64_t queue_notice_reservation(struct queue *queue) {
    bool is_reserved = clock_now_ns() < queue->reservation.until_ns;
    queue->decode_queue.holds_cpu_jobs =
        is_reserved || (queue->reservation.is_wanted && !queue->busy_threads);
    return is_reserved ? queue->reservation.until_ns : 0;
}

void queue_reserve_cpu(struct queue *queue) {
    pthread_mutex_lock(&queue->lock);
    if (clock_now_ns() >= queue->reservation.until_ns) begin_slice(queue);
    queue->reservation.until_ns = clock_now_ns() + MAX_RESERVATION_NS;
    wake(queue);
    queue_unlock(queue);
}

void queue_release_cpu(struct queue *queue) {
    struct cpu_reservation *reservation = &queue->reservation;
    pthread_mutex_lock(&queue->lock);
    uint64_t now_ns = clock_now_ns();
    uint64_t used_ns = now_ns - reservation->slice_began_ns;
    reservation->rest_end_ns =
        now_ns + (used_ns < MAX_RESERVATION_NS ? used_ns : MAX_RESERVATION_NS);
    reservation->until_ns = used_ns < reservation->slice_ns ? now_ns + GAP_NS : 0;
    wake(queue);
    queue_unlock(queue);
}
