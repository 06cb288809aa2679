#include "model/load/batch_size.h"

#include "model/load/dummy.h"
#include "model/load/example.h"
#include "model/load/tuning.h"
#include "model/load/warmup.h"

#include <math.h>

/* Past these, no measured model gains. The second is sixteen frames of 640x480. */
enum { MAX_ITEMS = 64, MAX_TIMED_PIXELS = 5000000 };
/* Eight photographs at 1600x1200. The JPEG decoder is four times as fast on eight as on one. */
#define MAX_PIXELS 16e6
/* A doubled batch must take at most this share of the time for each item. */
#define DOUBLED_TIME 0.98
/* Every other model's requests wait behind three such batches. */
#define MAX_BATCH_MS 20
/* Of the card's free memory. Batches in flight, graphs and other models need the rest. */
#define MEMORY_SHARE 0.25

struct search {
    const struct executor *executor;
    struct dummy_jobs dummy;
    int count; /* the best so far */
    struct engine_cost cost;
};

static enum status measure(const struct search *search, int count, struct engine_cost *cost,
                           struct error *error) {
    struct inflight_batch inflight;
    dummy_fill_batch(&search->dummy, 0, count, (struct method){0}, &inflight);
    return executor_measure(search->executor, &inflight, cost, error);
}

static bool has_room_to_double(const struct search *search) {
    return 2 * (double)search->cost.bytes <= MEMORY_SHARE * (double)search->cost.room_bytes;
}

static enum status grow(struct search *search, bool must_gain, struct error *error) {
    TRY(measure(search, 1, &search->cost, error));
    while (search->count < search->dummy.count && has_room_to_double(search)) {
        int count =
            2 * search->count < search->dummy.count ? 2 * search->count : search->dummy.count;
        struct engine_cost cost;
        TRY(measure(search, count, &cost, error));
        bool gains = cost.ms / count <= DOUBLED_TIME * search->cost.ms / search->count;
        if (must_gain && (!gains || cost.ms > MAX_BATCH_MS)) break;
        search->count = count;
        search->cost = cost;
    }
    return ST_OK;
}

/* For larger requests than the one timed, whose time and memory go by their pixels. */
static uint64_t pixels_allowed(const struct search *search, uint64_t item_pixels) {
    const struct engine_cost *cost = &search->cost;
    double timed = (double)(search->count * item_pixels);
    double growth = fmin(MAX_BATCH_MS / cost->ms,
                         MEMORY_SHARE * (double)cost->room_bytes / ((double)cost->bytes + 1));
    return (uint64_t)fmax(timed, fmin(timed * growth, MAX_PIXELS));
}

enum status batch_size_choose(const struct executor *executor,
                              const struct scheduler_config *config, struct model *model,
                              struct error *error) {
    const struct tuning *tuning = &config->tuning;
    if (atomic_load(&model->verified.max_batch) == 1 ||
        (tuning->max_batch_chosen && config->max_batch_pixels_chosen))
        return ST_OK;
    struct search search = {executor, .count = 1};
    struct model_input noise;
    enum status status =
        example_make(model, warm_size(model, 0), executor->allocator, &noise, error);
    uint64_t pixels = input_pixels(&noise);
    uint64_t fitting =
        (config->max_batch_pixels_chosen ? config->max_batch_pixels : MAX_TIMED_PIXELS) / pixels;
    int most = model_batch_limit(model, tuning->max_batch_chosen ? tuning->max_batch : MAX_ITEMS);
    if (fitting < (uint64_t)most) most = fitting ? (int)fitting : 1;
    if (status == ST_OK)
        status = dummy_init(&search.dummy, model, &noise, 0, most, executor->allocator, error);
    /* Any other failure, such as a full card, only ends the search. */
    if (status == ST_OK) status = grow(&search, !tuning->max_batch_chosen, error);
    dummy_dispose(&search.dummy);
    input_free(&noise);
    if (status == ST_DEVICE_LOST) return status;

    /* The CPU's limits stay as the least, for requests that are smaller than the one timed. */
    uint64_t allowed = search.cost.ms > 0 ? pixels_allowed(&search, pixels) : 0;
    if (!config->max_batch_pixels_chosen && allowed > config->max_batch_pixels)
        model->placed.batch_pixels = allowed;
    if (search.count > atomic_load(&model->verified.max_batch)) {
        atomic_store(&model->verified.max_batch, search.count);
        model->placed.rounds_batches = true;
    }
    return ST_OK;
}
