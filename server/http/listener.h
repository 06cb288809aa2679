/* Listening sockets. Most of these calls block, so they belong to start-up and shutdown. */
#ifndef SACCADE_SERVER_HTTP_LISTENER_H
#define SACCADE_SERVER_HTTP_LISTENER_H

#include "proto/core/status.h"

#include <stdbool.h>

enum { LISTEN_BACKLOG = 4096, LISTENER_TEXT_BYTES = 128 };

struct listener {
    int descriptor;                     /* the caller's to close */
    char address[LISTENER_TEXT_BYTES];  /* as bound: HOST:PORT or unix:PATH */
    char base_url[LISTENER_TEXT_BYTES]; /* for a client on this machine; unix:PATH for those */
    char path[LISTENER_TEXT_BYTES];     /* of a Unix socket; otherwise empty */
    bool is_abstract;                   /* the path is then @NAME */
};

/* address is HOST:PORT, [IPV6]:PORT or unix:PATH. Without allow_public, only loopback and Unix
 * sockets. Fails with ST_BAD_SETTING, and leaves nothing open. */
enum status listener_open(const char *address, bool allow_public, struct listener *listener,
                          struct error *error);

/* The same for a socket that another process has made, and goes on holding: it must be neither shut
 * down nor unlinked. */
enum status listener_inherit(int descriptor, bool allow_public, struct listener *listener,
                             struct error *error);

/* Makes the base URL of a TCP listener https. */
void listener_use_tls(struct listener *listener);

/* Whether a client connected to a loopback address, whichever its listener has; true if that cannot
 * be told. False for a Unix socket. Does not block. */
bool listener_accepted_on_loopback(int socket);

/* Removes a Unix socket's file. */
void listener_unlink(const struct listener *listener);

#endif
