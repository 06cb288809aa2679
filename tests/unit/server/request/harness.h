/* Inference requests on a real loop, registry and queue. The test plays both ends: the client,
 * through a fake transport, and the scheduler's threads. A file's result is {"echo":"ITS TEXT"}. */
#ifndef SACCADE_TESTS_UNIT_SERVER_REQUEST_HARNESS_H
#define SACCADE_TESTS_UNIT_SERVER_REQUEST_HARNESS_H

#include "server/request/inference.h"
#include "tests/unit/server/registry/fixture.h"

enum { MAX_MEMORY = 16 << 20 };

extern struct dispatcher dispatcher;

/* Zeroed is new. */
struct remote {
    struct request request; /* first, so that it converts to the peer */
    int64_t timeout_ms;
    const char *latest;
    bool reads_nothing; /* of a reply in parts */

    struct http_request head;
    bool was_asked_for_body, has_ended;
    int status;
    struct slice unread;
    char reply[1 << 16];
};

/* With one model, and a --max-queue. A test may change fx.settings first. */
void harness_open(int max_queue);
/* Checks that no job, reference, reservation or byte of memory is left. */
void harness_close(void);

/* A length of 0 is a chunked body. */
void send_head(struct remote *peer, size_t length);
void send_bytes(struct remote *peer, const void *data, size_t size);
void send_end(struct remote *peer);
void post(struct remote *peer, const char *text);
/* Members of a chunked tar, one for each character, whose text is that character. */
void send_members(struct remote *peer, const char *texts);
void send_tar_end(struct remote *peer);
void post_tar(struct remote *peer, const char *texts);
void leave(struct remote *peer);

/* Runs the loop until the reply has ended, and returns its HTTP status. */
int await_reply(struct remote *peer);
/* One round of the loop, in which cancelled jobs come back and the peer reads. It may be NULL. */
void pump(struct remote *peer);
#define PUMP_UNTIL(peer, condition)                                                                \
    while (!(condition)) pump(peer)

/* Runs the loop until there is a job, which then counts as running. */
struct job *begin_job(void);
/* The job goes back to the loop, which has handled it by the return. */
void end_job(struct job *job, enum status status);
/* So, with a result of that many bytes. */
void end_job_with_bytes(struct job *job, size_t bytes);

#endif
