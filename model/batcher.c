#include "model/batcher.h"

static bool can_share_batch(const struct job *a, const struct job *b) {
    return a->model == b->model && a->input.finite == b->input.finite &&
           engine_inputs_alike(&a->input.tensors, &b->input.tensors) &&
           (!model_is_on_gpu(a->model) || keypoints_plans_equal(job_plan(a), job_plan(b)));
}

static void give_last_turn(struct batcher *batcher, struct job *oldest) {
    struct job **link = &batcher->shapes;
    while (*link) link = &(*link)->next_shape;
    oldest->next_shape = NULL;
    *link = oldest;
}

void batcher_add(struct batcher *batcher, struct job *job, uint64_t now_ns) {
    job->queued_ns = now_ns;
    job->next = NULL;
    struct job *same = batcher->shapes;
    while (same && !can_share_batch(same, job)) same = same->next_shape;
    if (!same) {
        give_last_turn(batcher, job);
        return;
    }
    while (same->next) same = same->next;
    same->next = job;
}

int batch_limit(struct model *model, const struct model_input *input, uint64_t max_pixels) {
    uint64_t by_pixels = max_pixels / input_pixels(input);
    int by_items = atomic_load(&model->max_batch);
    if (by_items > 1 && input_kind(input) != atomic_load(&model->proved_kind)) return 1;
    return by_pixels < 1 ? 1 : by_pixels < (uint64_t)by_items ? (int)by_pixels : by_items;
}

bool batcher_take(struct batcher *batcher, struct taker taker, uint64_t now_ns, struct batch *batch,
                  uint64_t *wake_ns) {
    *wake_ns = 0;
    for (struct job **link = &batcher->shapes; *link; link = &(*link)->next_shape) {
        struct job *oldest = *link;
        uint64_t places = oldest->model->places;
        if (!(places & taker.self) || (places & taker.leaves_to)) continue;
        struct job *rest = oldest;
        int limit = batch_limit(oldest->model, &oldest->input, batcher->max_pixels);
        for (batch->count = 0; rest && batch->count < limit; rest = rest->next)
            batch->jobs[batch->count++] = rest;

        uint64_t due_ns = oldest->queued_ns + batcher->max_wait_ns;
        if (batch->count == limit || now_ns >= due_ns) {
            *link = oldest->next_shape;
            if (rest) give_last_turn(batcher, rest);
            return true;
        }
        if (!*wake_ns || due_ns < *wake_ns) *wake_ns = due_ns;
    }
    batch->count = 0;
    return false;
}
