/* What /infer and /match share of their replies. Loop thread only. */
#ifndef SACCADE_SERVER_ROUTES_NATIVE_REPLIES_H
#define SACCADE_SERVER_ROUTES_NATIVE_REPLIES_H

#include "server/request/inference.h"

enum result_format reply_accepted_format(const struct http_request *request);
enum status reply_check_dtype(const struct job_options *options, struct error *error);

/* Makes one item's result the whole response, or gives its error. */
enum status reply_take_item(struct item *item, struct http_response *response, struct error *error);
/* Leaves the response empty. It returns true, as a sink's finish then does. */
bool reply_send(struct request *request, struct http_response *response);

#endif
