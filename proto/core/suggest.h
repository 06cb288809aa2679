/* Finds the name that a user probably meant. Any thread. */
#ifndef SACCADE_PROTO_CORE_SUGGEST_H
#define SACCADE_PROTO_CORE_SUGGEST_H

#include <stdbool.h>

enum { SUGGESTION_BYTES = 160 };

/* `known` lists the right names with ", " between them, as a message would. Returns text, which is
 * ` (did you mean "name"?)`, or empty if none is close. */
const char *suggest_name(const char *given, const char *known, char text[SUGGESTION_BYTES]);

/* Far stricter, for where other names are allowed: it differs only in case and separators or, if
 * the name is long, by one letter too. */
bool suggest_is_misspelling(const char *given, const char *name);

#endif
