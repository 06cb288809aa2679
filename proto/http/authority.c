#include "proto/http/authority.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool copy_in_lower_case(char *to, size_t capacity, const char *from, size_t length) {
    if (length == 0 || length >= capacity) return false;
    for (size_t i = 0; i < length; i++) to[i] = (char)tolower((unsigned char)from[i]);
    to[length] = '\0';
    return true;
}

/* These two return what follows the host, or NULL. */
static const char *read_ipv6(const char *text, struct authority *authority) {
    char address[INET6_ADDRSTRLEN];
    struct in6_addr value;
    const char *end = strchr(text, ']');
    if (!end || !copy_in_lower_case(address, sizeof address, text + 1, end - text - 1) ||
        inet_pton(AF_INET6, address, &value) != 1)
        return NULL;
    inet_ntop(AF_INET6, &value, address, sizeof address);
    snprintf(authority->host, sizeof authority->host, "[%s]", address);
    authority->is_address = true;
    return end + 1;
}

static const char *read_name_or_ipv4(const char *text, struct authority *authority) {
    size_t length = strspn(text, LETTERS DIGITS "-._");
    if (length == 0 || text[0] == '.' ||
        !copy_in_lower_case(authority->host, sizeof authority->host, text,
                            length - (text[length - 1] == '.')))
        return NULL;
    /* It takes short forms such as 127.1, as browsers and resolvers do. */
    authority->is_address = inet_aton(authority->host, &(struct in_addr){0});
    return text + length;
}

static bool read_port(const char *text, int *port) {
    *port = NO_PORT;
    if (!*text) return true;
    size_t digits = strspn(text + 1, DIGITS);
    if (*text != ':' || digits == 0 || digits > 5 || text[1 + digits]) return false;
    *port = (int)strtol(text + 1, NULL, 10);
    return *port <= 65535;
}

bool authority_parse(const char *text, struct authority *authority) {
    const char *rest =
        *text == '[' ? read_ipv6(text, authority) : read_name_or_ipv4(text, authority);
    return rest && read_port(rest, &authority->port);
}

static int port_or_default(int port, const char *scheme) {
    if (port != NO_PORT) return port;
    return strcmp(scheme, "http") == 0 ? 80 : strcmp(scheme, "https") == 0 ? 443 : NO_PORT;
}

bool origin_parse(const char *text, struct origin *origin) {
    size_t length = strspn(text, LETTERS DIGITS "+-.");
    if (!copy_in_lower_case(origin->scheme, sizeof origin->scheme, text, length) ||
        strncmp(text + length, "://", 3) != 0 ||
        !authority_parse(text + length + 3, &origin->authority))
        return false;
    origin->authority.port = port_or_default(origin->authority.port, origin->scheme);
    return true;
}

bool origin_equals(const struct origin *a, const struct origin *b) {
    return strcmp(a->scheme, b->scheme) == 0 && a->authority.port == b->authority.port &&
           strcmp(a->authority.host, b->authority.host) == 0;
}

bool origin_is_at(const struct origin *origin, const struct authority *host) {
    bool is_web = port_or_default(NO_PORT, origin->scheme) != NO_PORT;
    return is_web && origin->authority.port == port_or_default(host->port, origin->scheme) &&
           strcmp(origin->authority.host, host->host) == 0;
}
