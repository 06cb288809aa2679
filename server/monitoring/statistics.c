#include "server/monitoring/statistics.h"

#include "runtime/os/clock.h"

#include <string.h>
#include <time.h>

static const enum phase phase_of[STAGE_COUNT] = {[STAGE_DECODE] = PHASE_INPUT,
                                                 [STAGE_QUEUE] = PHASE_QUEUE,
                                                 [STAGE_MODEL] = PHASE_INFER,
                                                 [STAGE_HEAD] = PHASE_OUTPUT,
                                                 [STAGE_ENCODE] = PHASE_OUTPUT};

static uint64_t sum(const uint64_t phase_ns[PHASE_COUNT]) {
    uint64_t total_ns = 0;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) total_ns += phase_ns[phase];
    return total_ns;
}

void tally_add(struct tally *tally, const struct job *job) {
    uint64_t phase_ns[PHASE_COUNT] = {0};
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++)
        phase_ns[phase_of[stage]] += job->stage_ns[stage];
    if (sum(phase_ns) > sum(tally->phase_ns)) memcpy(tally->phase_ns, phase_ns, sizeof phase_ns);
    tally->items += job->error.status == ST_OK;
}

void statistics_count_item(struct statistics *statistics, const struct job *job) {
    if (!job->batch_size) return;
    struct batch_total *batches = &statistics->batches[job->batch_size];
    batches->items++;
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++)
        batches->phase_ns[phase_of[stage]] +=
            job->stage_ns[stage] / (stage == STAGE_MODEL ? job->batch_size : 1);
}

static uint64_t epoch_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (now.tv_sec * NS_PER_S + now.tv_nsec) / NS_PER_MS;
}

void statistics_count_request(struct statistics *statistics, const struct tally *tally,
                              enum status outcome, uint64_t now_ns) {
    struct total *total = outcome == ST_OK ? &statistics->successes : &statistics->failures;
    statistics->last_request_ms = epoch_ms();
    total->count++;
    total->ns += now_ns - tally->began_ns;
    if (outcome != ST_OK) return;
    statistics->items += tally->items;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        statistics->phase_ns[phase] += tally->phase_ns[phase];
}
