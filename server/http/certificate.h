/* The certificate and key that new TLS connections get, and their renewal. Loop thread only. */
#ifndef SACCADE_SERVER_HTTP_CERTIFICATE_H
#define SACCADE_SERVER_HTTP_CERTIFICATE_H

#include "server/cli/settings.h"

#include <openssl/types.h>
#include <uv.h>

/* Zeroed, there is no TLS. */
struct certificate {
    SSL_CTX *context; /* NULL without --tls-cert */

    const struct settings *settings;
    uv_timer_t poll_timer;
    uv_work_t work;
    bool is_busy, is_reload_pending;

    /* While it is busy, the pool thread's. */
    bool only_if_changed, has_read;
    uint64_t read_stamp, polled_stamp;
    SSL_CTX *fresh;
    struct error outcome;
};

/* Blocks. Fails with ST_BAD_SETTING. The settings must outlive it. */
enum status certificate_open(struct certificate *certificate, const struct settings *settings,
                             uv_loop_t *loop, struct error *error);

/* Reads both files again, off the loop, and logs the outcome. Bad ones change nothing. */
void certificate_reload(struct certificate *certificate, uv_loop_t *loop);

/* Once the loop has ended. */
void certificate_dispose(struct certificate *certificate);

#endif
