/* Floats as JSON numbers. printf takes 230 ns for each, and a reply holds a quarter of a million.
 */
#ifndef SACCADE_PROTO_JSON_FLOAT_TEXT_H
#define SACCADE_PROTO_JSON_FLOAT_TEXT_H

/* What a call may write to, which is more than the text's length. */
enum { FLOAT_TEXT_BYTES = 32 };

/* Each writes a short decimal that reads back to the same bits, or null for NaN and infinities,
 * and returns its end. There is no final NUL. A whole number ends in ".0", to be read as a float.
 */
char *float_to_text(char *to, float value);
char *double_to_text(char *to, double value);

#endif
