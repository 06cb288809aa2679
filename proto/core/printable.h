/* Shows a user's bytes to a person. Any thread. */
#ifndef SACCADE_PROTO_CORE_PRINTABLE_H
#define SACCADE_PROTO_CORE_PRINTABLE_H

#include <stddef.h>

enum { PRINTABLE_BYTES = 13 };

/* Steps *text over one character, which must not be the final NUL, and returns it as a string in
 * `shown`. Each byte of a control character or of bad UTF-8 is spelt \xNN. */
const char *printable_next(const char **text, char shown[PRINTABLE_BYTES]);

#endif
