/* The start-up message: what is served, where and how, and a line to try. */
#ifndef SACCADE_SERVER_CLI_BANNER_H
#define SACCADE_SERVER_CLI_BANNER_H

#include "server/http/listeners.h"
#include "server/service.h"

void banner_print(const struct service *service, const struct listeners *listeners);

#endif
