/* The registry as JSON, for /models and the routes below it. Loop thread only. */
#ifndef SACCADE_SERVER_ROUTES_NATIVE_LISTING_H
#define SACCADE_SERVER_ROUTES_NATIVE_LISTING_H

#include "proto/http/response.h"
#include "server/service.h"

/* Of every model if name is NULL, and of every version if that is. */
struct http_response listing_response(const struct service *service, const char *name,
                                      const char *version);

#endif
