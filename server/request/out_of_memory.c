#include "server/request/out_of_memory.h"

#include "proto/core/text.h"
#include "runtime/os/clock.h"

enum {
    MAX_FAILURES = 8,       /* of one item; each try alone holds up all other work */
    READER_WAIT_MS = 10000, /* not long, since a client that is still sending may never read */
};

static struct pool *pool_of(const struct dispatcher *dispatcher) {
    return dispatcher->config->pool;
}

/* Loads take memory too. */
static bool is_loading(const struct dispatcher *dispatcher) {
    return dispatcher->registry->loader.background.is_busy;
}

static size_t others_bytes(const struct dispatcher *dispatcher, size_t own_bytes) {
    size_t bytes = backlog_all_bytes(&dispatcher->backlog);
    return bytes > own_bytes ? bytes - own_bytes : 0;
}

struct attempt attempt_begin(const struct dispatcher *dispatcher, size_t own_bytes) {
    return (struct attempt){.refusals = pool_usage(pool_of(dispatcher)).refusals,
                            .submissions = dispatcher->submissions,
                            .added_bytes = dispatcher->backlog.added_bytes,
                            .own_bytes = own_bytes,
                            .others_bytes = others_bytes(dispatcher, own_bytes),
                            .has_company = dispatcher->task_count > 0,
                            .met_load = is_loading(dispatcher)};
}

/* Any refusal since it began may be its own, so the least of them must show its need. */
static void end_attempt(struct attempt *attempt, const struct dispatcher *dispatcher) {
    attempt->refusal = pool_least_refusal(pool_of(dispatcher), attempt->refusals);
    attempt->others_bytes += dispatcher->backlog.added_bytes - attempt->added_bytes;
    attempt->met_load |= is_loading(dispatcher);
}

static bool would_make_room(const struct attempt *attempt, size_t freed_bytes) {
    size_t shortfall = attempt->refusal.shortfall_bytes;
    return shortfall && shortfall <= pool_most_charged(freed_bytes);
}

static bool could_never_fit(const struct attempt *attempt, const struct dispatcher *dispatcher) {
    return attempt->refusal.block_bytes > pool_usage(pool_of(dispatcher)).limit_bytes ||
           (!attempt->has_company && !attempt->met_load &&
            attempt->refusal.shortfall_bytes > pool_most_charged(attempt->others_bytes));
}

static void explain(const struct attempt *attempt, struct dispatcher *dispatcher,
                    struct error *error) {
    char limit[24];
    if (could_never_fit(attempt, dispatcher)) {
        pool_explain_excess(pool_of(dispatcher), error);
        return;
    }
    error_set(error, ST_OUT_OF_MEMORY,
              "other work left this item too little of --max-memory (%s); retry shortly",
              text_from_bytes(pool_usage(pool_of(dispatcher)).limit_bytes, limit));
    backlog_press(&dispatcher->backlog);
}

void attempt_explain(struct attempt *attempt, struct dispatcher *dispatcher, struct error *error) {
    if (error->status != ST_OUT_OF_MEMORY) return;
    end_attempt(attempt, dispatcher);
    attempt->has_company |= dispatcher->submissions != attempt->submissions;
    explain(attempt, dispatcher, error);
}

static bool is_within(uint64_t began_ns, uint64_t wait_ms) {
    return clock_now_ns() - began_ns < wait_ms * NS_PER_MS;
}

bool memory_is_worth_waiting_for(const struct dispatcher *dispatcher, size_t own_bytes,
                                 uint64_t refused_ns) {
    struct pool_usage usage = pool_usage(pool_of(dispatcher));
    return usage.live_bytes > usage.limit_bytes / 2 && own_bytes < usage.live_bytes / 2 &&
           (others_bytes(dispatcher, own_bytes) || dispatcher->task_count ||
            is_loading(dispatcher)) &&
           is_within(refused_ns, dispatcher->client_timeout_ms);
}

/* Until the last try, the file is one more thing that could make room. */
void tries_begin(struct tries *tries, const struct dispatcher *dispatcher,
                 struct holdings holdings) {
    size_t own_bytes = !holdings.is_stream           ? holdings.request_bytes
                       : tries->mode == RUN_LAST_TRY ? holdings.file_bytes
                                                     : 0;
    tries->attempt = attempt_begin(dispatcher, own_bytes);
    tries->attempt.has_company = tries->mode == RUN_SHARED;
}

void tries_fail(struct tries *tries, struct dispatcher *dispatcher, const struct job *job) {
    if (tries->mode != RUN_SHARED) tries->attempt.refusals = job->earlier_refusals;
    end_attempt(&tries->attempt, dispatcher);
    if (!tries->failures++) tries->refused_ns = clock_now_ns();
}

/* Those who held the memory may have left between the refusal and now. */
static bool has_room_now(const struct attempt *attempt, const struct dispatcher *dispatcher) {
    size_t now = others_bytes(dispatcher, attempt->own_bytes);
    return (attempt->met_load && !is_loading(dispatcher)) ||
           (now < attempt->others_bytes && would_make_room(attempt, attempt->others_bytes - now));
}

/* For a stream's item that has failed alone. */
static enum remedy review_stream(struct tries *tries, struct dispatcher *dispatcher,
                                 struct holdings holdings) {
    const struct attempt *attempt = &tries->attempt;
    if (tries->failures < MAX_FAILURES) {
        if (has_room_now(attempt, dispatcher)) return REMEDY_RUN;
        if ((attempt->met_load && is_within(tries->refused_ns, dispatcher->client_timeout_ms)) ||
            memory_is_worth_waiting_for(dispatcher, holdings.request_bytes, tries->refused_ns) ||
            (would_make_room(attempt, holdings.unread_bytes) &&
             is_within(tries->refused_ns, READER_WAIT_MS))) {
            backlog_press(&dispatcher->backlog);
            return REMEDY_WAIT;
        }
    }
    if (!would_make_room(attempt, holdings.file_bytes)) return REMEDY_NONE;
    tries->mode = RUN_LAST_TRY;
    return REMEDY_RUN;
}

static enum remedy choose(struct tries *tries, struct dispatcher *dispatcher,
                          struct holdings holdings) {
    if (tries->mode == RUN_LAST_TRY || could_never_fit(&tries->attempt, dispatcher))
        return REMEDY_NONE;
    if (tries->mode == RUN_ALONE) return review_stream(tries, dispatcher, holdings);
    /* Only a stream may wait, and so have use for its file after a try alone. */
    tries->mode = holdings.is_stream ? RUN_ALONE : RUN_LAST_TRY;
    return REMEDY_RUN;
}

enum remedy tries_review(struct tries *tries, struct dispatcher *dispatcher,
                         struct holdings holdings, struct job *job) {
    char size[24];
    enum remedy remedy = choose(tries, dispatcher, holdings);
    if (remedy != REMEDY_NONE) return remedy;
    struct error cause;
    size_t neighbours = holdings.request_bytes - holdings.file_bytes;
    explain(&tries->attempt, dispatcher, &cause);
    if (cause.status == ST_OUT_OF_MEMORY && holdings.is_stream &&
        would_make_room(&tries->attempt, neighbours))
        error_set(&job->error, cause.status,
                  "this item ran out of memory while the stream's other files and results held %s; "
                  "send it alone, or raise --max-memory",
                  text_from_bytes(neighbours, size));
    else
        error_set(&job->error, cause.status, "%s%s", cause.message,
                  job_shrinks_with_max_side(job) ? ", or scale it down with max_side" : "");
    return REMEDY_NONE;
}
