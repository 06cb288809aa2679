/* HTTP/1.1 on a connection: reading requests, and writing their replies in order. It is the
 * transport of those requests, and knows no route. Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_HTTP_HTTP1_H
#define SACCADE_SERVER_HTTP_HTTP1_H

#include "server/http/connection_private.h"

/* Becomes the handler of a new connection. False if there is no memory. */
bool http1_open(struct connection *connection);

/* What all of them share, to notice clients that leave. */
enum status hangups_open(struct connections *all, struct error *error);
void hangups_close(struct connections *all); /* safe if they are not open */

#endif
