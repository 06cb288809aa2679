/* Values as Python prints them. Any thread. */
#ifndef SACCADE_PROTO_JSON_PYTHON_LITERAL_H
#define SACCADE_PROTO_JSON_PYTHON_LITERAL_H

#include "proto/core/buffer.h"
#include "proto/core/slice.h"

/* Respells dicts, lists, tuples, strings, numbers, booleans and None as JSON. A number that is a
 * key becomes a string. Nothing is checked: other text comes out as something that is no JSON. */
void python_literal_to_json(struct slice literal, struct buffer *json);

#endif
