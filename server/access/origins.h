/* The web pages that may call the daemon, and the CORS headers that tell a browser so. Any thread.
 */
#ifndef SACCADE_SERVER_ACCESS_ORIGINS_H
#define SACCADE_SERVER_ACCESS_ORIGINS_H

#include "proto/core/field.h"
#include "proto/http/authority.h"
#include "proto/http/parser.h"

struct origins {
    struct origin items[TEXT_LIST_ITEMS];
    int count;
    bool allow_any;
};

/* From --allow-origin. Fails with ST_BAD_SETTING. */
enum status origins_configure(struct origins *origins, const struct text_list *allowed,
                              struct error *error);

/* ST_OK if no page sent the request, or an allowed one, or the daemon's own; otherwise
 * ST_ORIGIN_NOT_ALLOWED. own_host is the request's Host, or NULL if that is not known to be ours.
 */
enum status origins_check(const struct origins *origins, const struct http_request *request,
                          const struct authority *own_host, struct error *error);

/* Appends the headers that any reply to it needs. */
void origins_write_headers(const struct origins *origins, const struct http_request *request,
                           struct buffer *headers);

/* If a browser is asking whether it may send a request for an allowed page, appends the other
 * headers of the answer. */
bool origins_answer_preflight(const struct origins *origins, const struct http_request *request,
                              struct buffer *headers);

#endif
