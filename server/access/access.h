/* Who may use the daemon: bearer tokens, and the pages and hosts that a browser may come from.
 * Loop thread only. */
#ifndef SACCADE_SERVER_ACCESS_ACCESS_H
#define SACCADE_SERVER_ACCESS_ACCESS_H

#include "proto/core/buffer.h"
#include "proto/http/parser.h"
#include "server/cli/settings.h"

#include <uv.h>

struct access;

/* Blocks while it reads the tokens. Fails with ST_BAD_SETTING; access_destroy is due whatever the
 * outcome. The settings must outlive it. */
enum status access_create(const struct settings *settings, uv_loop_t *loop, struct access **created,
                          struct error *error);
/* Once the loop has ended. access may be NULL. */
void access_destroy(struct access *access);

/* Reads the tokens again, off the loop, and logs the outcome. Only those that the file holds are
 * then valid. */
void access_reload(struct access *access, uv_loop_t *loop);
bool access_is_reloading(const struct access *access);

bool access_needs_token(const struct access *access);
/* The token that the daemon made for itself, or NULL. */
const char *access_made_token(const struct access *access);

enum access_level {
    ACCESS_GUARDED,
    ACCESS_METRICS, /* guarded, but --public-metrics waives the token */
    ACCESS_OPEN,    /* with no token and under any Host, though not to a foreign page */
};

enum access_verdict {
    ACCESS_GRANTED,
    ACCESS_REFUSED,   /* answer with the error */
    ACCESS_PREFLIGHT, /* answer 204 */
};

/* Judges the head of a request that came on that socket, and appends the headers that its reply
 * needs, whatever that is. */
enum access_verdict access_judge(const struct access *access, const struct http_request *request,
                                 int socket, enum access_level level, struct buffer *headers,
                                 struct error *error);

#endif
