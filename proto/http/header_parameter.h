/* The "; key=value" parameters of Content-Type and Content-Disposition. Any thread. */
#ifndef SACCADE_PROTO_HTTP_HEADER_PARAMETER_H
#define SACCADE_PROTO_HTTP_HEADER_PARAMETER_H

#include <stdbool.h>
#include <stddef.h>

/* Copies the value, unquoted and cut to fit. False, with an empty value, if the key is absent. */
bool header_parameter(const char *header, const char *key, char *value, size_t capacity);

/* The same for a name in a form. It prefers `key*` (RFC 5987, in UTF-8 or ISO-8859-1), and undoes
 * the escapes that browsers use for quotes and line ends. */
bool header_parameter_name(const char *header, const char *key, char *value, size_t capacity);

#endif
