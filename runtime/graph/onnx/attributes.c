/* The attributes of the node that the reader is at. */
#include "runtime/graph/onnx/reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int word_index(const char *words, const char *word, size_t bytes) {
    for (int index = 0; words && *words; index++) {
        size_t length = strcspn(words, " ");
        if (length == bytes && memcmp(words, word, bytes) == 0) return index;
        words += length + (words[length] == ' ');
    }
    return UNKNOWN;
}

const Onnx__AttributeProto *attribute_of(const struct reader *reader, const char *name,
                                         Onnx__AttributeProto__AttributeType type) {
    for (size_t i = 0; i < reader->node->n_attribute; i++) {
        const Onnx__AttributeProto *attribute = reader->node->attribute[i];
        if (strcmp(attribute->name, name) != 0) continue;
        if (attribute->type != type ||
            (type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR && !attribute->t))
            refuse_node(reader, "has an attribute of the wrong type, %s", name);
        return attribute;
    }
    return NULL;
}

int64_t int_attribute(const struct reader *reader, const char *name, int64_t if_absent) {
    const Onnx__AttributeProto *attribute = ATTRIBUTE(name, INT);
    return attribute ? attribute->i : if_absent;
}

double as_written(double number) {
    char text[32];
    snprintf(text, sizeof text, "%.6g", number);
    double shorter = strtod(text, NULL);
    return (float)shorter == number ? shorter : number;
}

double float_attribute(const struct reader *reader, const char *name, double if_absent) {
    const Onnx__AttributeProto *attribute = ATTRIBUTE(name, FLOAT);
    return attribute ? as_written(attribute->f) : if_absent;
}

int choice_attribute(const struct reader *reader, const char *name, const char *choices) {
    const Onnx__AttributeProto *attribute = ATTRIBUTE(name, STRING);
    if (!attribute) return 0;
    const char *word = arena_text(reader->file->arena, (char *)attribute->s.data, attribute->s.len);
    int index = word_index(choices, word, attribute->s.len);
    if (index == UNKNOWN) refuse_node(reader, "has %s=%.100s, which is not supported", name, word);
    return index;
}

void ints_attribute(const struct reader *reader, const char *name, int64_t integers[], int count,
                    int64_t least) {
    const Onnx__AttributeProto *attribute = ATTRIBUTE(name, INTS);
    if (attribute && attribute->n_ints != (size_t)count)
        refuse_node(reader, "needs %d numbers in %s, not %zu", count, name, attribute->n_ints);
    for (int i = 0; i < count; i++) {
        integers[i] = attribute ? attribute->ints[i] : least;
        if (integers[i] < least || integers[i] > INT32_MAX)
            refuse_node(reader, "has a number in %s that is out of range", name);
    }
}

const Onnx__GraphProto *graph_attribute(const struct reader *reader, const char *name) {
    const Onnx__AttributeProto *attribute = ATTRIBUTE(name, GRAPH);
    if (!attribute || !attribute->g) refuse_node(reader, "has no %s", name);
    return attribute->g;
}
