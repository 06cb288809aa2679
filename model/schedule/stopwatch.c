#include "model/schedule/stopwatch.h"

#include "runtime/os/clock.h"

#include <string.h>

static struct lap **link_to(struct stopwatch *stopwatch, const struct lap *lap) {
    struct lap **link = &stopwatch->oldest;
    while (*link != lap) link = &(*link)->next;
    return link;
}

void stopwatch_begin(struct stopwatch *stopwatch, struct lap *lap, const struct job *job) {
    *lap = (struct lap){job};
    pthread_mutex_lock(&stopwatch->lock);
    if (!stopwatch->oldest) stopwatch->began_ns = clock_now_ns();
    *link_to(stopwatch, NULL) = lap;
    pthread_mutex_unlock(&stopwatch->lock);
}

void stopwatch_end(struct stopwatch *stopwatch, const struct lap *lap) {
    pthread_mutex_lock(&stopwatch->lock);
    if (stopwatch->oldest == lap && lap->next) stopwatch->began_ns = clock_now_ns();
    *link_to(stopwatch, lap) = lap->next;
    pthread_mutex_unlock(&stopwatch->lock);
}

void stopwatch_read(struct stopwatch *stopwatch, struct longest_run *longest) {
    pthread_mutex_lock(&stopwatch->lock);
    if (stopwatch->oldest && (!longest->began_ns || stopwatch->began_ns < longest->began_ns)) {
        const struct job *job = stopwatch->oldest->job;
        *longest = (struct longest_run){stopwatch->began_ns, .is_loading = !job->done};
        memcpy(longest->model, job->model->name, sizeof longest->model);
    }
    pthread_mutex_unlock(&stopwatch->lock);
}
