/* HTTP/2 on a connection. Each stream is the transport of one request, and knows no route. Loop
 * thread only; never blocks. */
#ifndef SACCADE_SERVER_HTTP_HTTP2_H
#define SACCADE_SERVER_HTTP_HTTP2_H

#include "server/http/connection_private.h"

/* How a client begins, with ALPN or without. No HTTP/1.1 request does. */
#define HTTP2_OPENING "PRI "

/* Becomes the handler of a connection, and gets all of its bytes from the first. False if there is
 * no memory, and then nothing has changed. */
bool http2_open(struct connection *connection);

#endif
