/* The tokens that are valid now: where they come from, and reading them again. Loop thread only. */
#ifndef SACCADE_SERVER_ACCESS_VALID_TOKENS_H
#define SACCADE_SERVER_ACCESS_VALID_TOKENS_H

#include "server/access/tokens.h"
#include "server/cli/settings.h"

#include <uv.h>

struct valid_tokens {
    bool is_required; /* which, once true, stays so */
    struct tokens tokens;
    char made[MADE_TOKEN_BYTES + 1]; /* empty unless the daemon made its own */

    const char *path; /* NULL if there is nothing to read again */
    bool had_name;    /* the file, at the start */
    uv_timer_t poll_timer;
    bool is_busy, is_reload_pending;

    /* The pool's thread has these while it is busy. */
    uv_work_t work;
    bool only_if_changed, has_read;
    uint64_t read_stamp, polled_stamp;
    struct tokens fresh;
    struct error outcome;
};

/* Blocks while it reads the tokens. Fails with ST_BAD_SETTING. The struct must be zeroed, and the
 * settings must outlive it. */
enum status valid_tokens_open(struct valid_tokens *valid, const struct settings *settings,
                              uv_loop_t *loop, struct error *error);
/* Once the loop has ended for good. */
void valid_tokens_dispose(struct valid_tokens *valid);

/* Reads the file again, off the loop, and logs the outcome. Only the tokens that it holds are then
 * valid, which are none if it cannot be read. */
void valid_tokens_reload(struct valid_tokens *valid, uv_loop_t *loop);

#endif
