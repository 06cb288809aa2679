#include "proto/grpc/from_json.h"

#include <cJSON.h>

static void write_object(struct buffer *out, const ProtobufCMessageDescriptor *type,
                         const cJSON *object);

static uint64_t number_of(const ProtobufCFieldDescriptor *field, const cJSON *value) {
    if (cJSON_IsNumber(value)) return (uint64_t)(int64_t)value->valuedouble;
    if (!cJSON_IsString(value)) return cJSON_IsTrue(value);
    const ProtobufCEnumValue *named =
        protobuf_c_enum_descriptor_get_value_by_name(field->descriptor, value->valuestring);
    return named ? named->value : 0;
}

static void write_inner(struct buffer *out, const ProtobufCFieldDescriptor *field,
                        struct buffer *inner) {
    message_write_key(out, field->id, inner->size);
    buffer_append(out, inner->data, inner->size);
    out->failed |= inner->failed;
    buffer_free(inner);
}

/* Recurses no deeper than the schema. */
static void write_value(struct buffer *out, const ProtobufCFieldDescriptor *field,
                        const cJSON *value) {
    if (cJSON_IsArray(value)) {
        for (const cJSON *item = value->child; item; item = item->next)
            write_value(out, field, item);
    } else if (field->type == PROTOBUF_C_TYPE_MESSAGE &&
               field->label == PROTOBUF_C_LABEL_REPEATED && value->string) {
        /* Only a map is an object where a list would be. */
        const ProtobufCFieldDescriptor *entry =
            ((const ProtobufCMessageDescriptor *)field->descriptor)->fields;
        for (const cJSON *member = value->child; member; member = member->next) {
            struct buffer inner = {0};
            message_write_text(&inner, entry[0].id, member->string);
            write_value(&inner, &entry[1], member);
            write_inner(out, field, &inner);
        }
    } else if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        struct buffer inner = {0};
        write_object(&inner, field->descriptor, value);
        write_inner(out, field, &inner);
    } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        message_write_text(out, field->id, value->valuestring);
    } else {
        message_write_number(out, field->id, number_of(field, value));
    }
}

static void write_member(struct buffer *out, const ProtobufCMessageDescriptor *type,
                         const char *name, const cJSON *value) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(type, name);
    if (field) write_value(out, field, value);
}

static void write_object(struct buffer *out, const ProtobufCMessageDescriptor *type,
                         const cJSON *object) {
    for (const cJSON *member = object->child; member; member = member->next)
        write_member(out, type, member->string, member);
}

void message_write_from_json(struct buffer *out, const ProtobufCMessageDescriptor *type,
                             const char *field, struct slice json) {
    cJSON *root = cJSON_ParseWithLength(json.data, json.size);
    if (!root)
        out->failed = true;
    else if (field)
        write_member(out, type, field, root);
    else
        write_object(out, type, root);
    cJSON_Delete(root);
}
