/* A file that was sent as text: a data URL (RFC 2397), or bare base64. Any thread. */
#ifndef SACCADE_PROTO_HTTP_DATA_URL_H
#define SACCADE_PROTO_HTTP_DATA_URL_H

#include "proto/core/slice.h"

bool data_url_recognise(struct slice text);

/* Whether it begins as a data URL or base64 does, and as no image or array file does. */
bool text_file_recognise(struct slice text);

/* Puts the file in the text's place. False if it is malformed. */
bool text_file_decode(char *text, size_t *bytes);

#endif
