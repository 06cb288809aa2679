#include "model/schedule/run_timer.h"

#include "runtime/os/clock.h"

#include <string.h>

static struct timed_run **link_to(struct run_timer *run_timer, const struct timed_run *timed_run) {
    struct timed_run **link = &run_timer->oldest;
    while (*link != timed_run) link = &(*link)->next;
    return link;
}

static void begin(struct run_timer *run_timer, struct timed_run *timed_run) {
    timed_run->began_ns = clock_unpaused_ns();
    pthread_mutex_lock(&run_timer->lock);
    if (!run_timer->oldest) run_timer->began_ns = timed_run->began_ns;
    *link_to(run_timer, NULL) = timed_run;
    pthread_mutex_unlock(&run_timer->lock);
}

void run_timer_begin(struct run_timer *run_timer, struct timed_run *timed_run,
                     const struct job *job) {
    *timed_run = (struct timed_run){job};
    begin(run_timer, timed_run);
}

void run_timer_begin_decode(struct run_timer *run_timer, struct timed_run *timed_run,
                            const struct job *job) {
    *timed_run = (struct timed_run){job, .is_decode = true};
    begin(run_timer, timed_run);
}

uint64_t run_timer_end(struct run_timer *run_timer, const struct timed_run *timed_run) {
    uint64_t now_ns = clock_unpaused_ns();
    pthread_mutex_lock(&run_timer->lock);
    if (run_timer->oldest == timed_run && timed_run->next) run_timer->began_ns = now_ns;
    *link_to(run_timer, timed_run) = timed_run->next;
    pthread_mutex_unlock(&run_timer->lock);
    return now_ns - timed_run->began_ns;
}

static void keep_if_longer(struct run_timer *run_timer, struct longest_run *longest) {
    pthread_mutex_lock(&run_timer->lock);
    if (run_timer->oldest && (!longest->began_ns || run_timer->began_ns < longest->began_ns)) {
        const struct job *job = run_timer->oldest->job;
        *longest = (struct longest_run){run_timer->began_ns, .is_loading = !job->done,
                                        .is_decode = run_timer->oldest->is_decode};
        memcpy(longest->model, job->model->name, sizeof longest->model);
    }
    pthread_mutex_unlock(&run_timer->lock);
}

void run_timers_add(struct run_timers *all, struct run_timer *run_timer) {
    pthread_mutex_lock(&all->lock);
    *run_timer = (struct run_timer){.next = all->first};
    pthread_mutex_init(&run_timer->lock, NULL);
    all->first = run_timer;
    pthread_mutex_unlock(&all->lock);
}

void run_timers_remove(struct run_timers *all, struct run_timer *run_timer) {
    pthread_mutex_lock(&all->lock);
    struct run_timer **link = &all->first;
    while (*link != run_timer) link = &(*link)->next;
    *link = run_timer->next;
    pthread_mutex_unlock(&all->lock);
    pthread_mutex_destroy(&run_timer->lock);
}

struct longest_run run_timers_longest(struct run_timers *all) {
    struct longest_run longest = {0};
    pthread_mutex_lock(&all->lock);
    for (struct run_timer *each = all->first; each; each = each->next)
        keep_if_longer(each, &longest);
    pthread_mutex_unlock(&all->lock);
    return longest;
}
