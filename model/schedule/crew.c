#include "model/schedule/crew.h"

#include "model/execute/worker.h"

#include <stdlib.h>

void crew_init(struct crew *crew, struct workplace *workplace) {
    *crew = (struct crew){workplace};
    pthread_mutex_init(&crew->lock, NULL);
}

static enum status hire(struct crew *crew, int rung, int count, struct error *error) {
    struct crew_rung *hired = &crew->rungs[rung];
    int most = crew->workplace->queue.batcher.ladder.rungs[rung].workers;
    if (!hired->workers) hired->workers = calloc(most, sizeof(struct worker *));
    if (!hired->workers) return FAIL_MEMORY(error);
    for (; hired->count < count && hired->count < most; hired->count++)
        TRY(worker_start_on_rung(crew->workplace, rung, &hired->workers[hired->count], error));
    return ST_OK;
}

enum status crew_hire(struct crew *crew, int rung, int count, struct error *error) {
    pthread_mutex_lock(&crew->lock);
    enum status status = hire(crew, rung, count, error);
    pthread_mutex_unlock(&crew->lock);
    return status;
}

struct worker *crew_worker(struct crew *crew, int rung, int index) {
    return crew->rungs[rung].workers[index];
}

void crew_dismiss(struct crew *crew) {
    for (struct crew_rung *rung = crew->rungs; rung < crew->rungs + MAX_RUNGS; rung++) {
        for (int i = 0; i < rung->count; i++) worker_stop(rung->workers[i]);
        free(rung->workers);
    }
    pthread_mutex_destroy(&crew->lock);
}
