/* The host and port in a Host header, and a web page's origin, each in one spelling so that they
 * can be compared. Any thread; no I/O. */
#ifndef SACCADE_PROTO_HTTP_AUTHORITY_H
#define SACCADE_PROTO_HTTP_AUTHORITY_H

#include <stdbool.h>

enum { NO_PORT = -1 };

struct authority {
    char host[256];  /* in lower case, with no final dot; an IPv6 address keeps its brackets */
    bool is_address; /* and so never looked up in the DNS */
    int port;        /* or NO_PORT */
};

struct origin {
    char scheme[32];            /* in lower case */
    struct authority authority; /* with the scheme's port, if it has one and none was written */
};

/* These are false unless all of the text is HOST[:PORT], or SCHEME://HOST[:PORT]. Text that passes
 * is printable ASCII with no space or quote. */
bool authority_parse(const char *text, struct authority *authority);
bool origin_parse(const char *text, struct origin *origin);

bool origin_equals(const struct origin *a, const struct origin *b);

/* Whether a page from there sends this Host to its own server, over HTTP or HTTPS. */
bool origin_is_at(const struct origin *origin, const struct authority *host);

#endif
