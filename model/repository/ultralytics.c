#include "model/repository/ultralytics.h"

#include "proto/archive/onnx.h"
#include "proto/archive/zip.h"
#include "proto/core/text.h"
#include "proto/json/python_literal.h"
#include "proto/json/read.h"
#include "proto/json/write.h"

#include <stdlib.h>

#define SUPPRESSION_IOU "0.7" /* predict's */
enum { LETTERBOX_GRAY = 114, MAX_STRIDE = 4096 };

static const char *const words[] = {"task", "head"};
static const char *const literals[] = {"imgsz", "names",   "kpt_shape", "stride",
                                       "batch", "end2end", "channels",  "args"};

static cJSON *parse(struct buffer *text) {
    struct error unused;
    const char *json = buffer_text(text);
    cJSON *root = text->failed ? NULL : json_read_object(json, text->size, ST_BAD_MODEL, &unused);
    text->size = 0;
    return root;
}

/* Each value is as Python prints it. One that cannot be read leaves the others. */
static cJSON *read_onnx(struct slice file, struct buffer *text) {
    cJSON *metadata = cJSON_CreateObject();
    for (int i = 0; i < LENGTH(words); i++) {
        struct slice value = onnx_metadata(file, words[i]);
        if (value.size && value.size < LABEL_MAX_BYTES)
            cJSON_AddStringToObject(metadata, words[i],
                                    buffer_hold_text(text, value.data, value.size));
    }
    text->size = 0;
    for (int i = 0; metadata && i < LENGTH(literals); i++) {
        struct slice value = onnx_metadata(file, literals[i]);
        if (!value.size || value.size > JSON_MAX_BYTES) continue;
        buffer_append_text(text, "{\"\":");
        python_literal_to_json(value, text);
        buffer_append_text(text, "}");
        cJSON *holder = parse(text);
        cJSON_AddItemToObject(metadata, literals[i], cJSON_DetachItemFromArray(holder, 0));
        cJSON_Delete(holder);
    }
    return metadata;
}

static cJSON *read_torchscript(struct slice file, struct buffer *text) {
    struct zip zip;
    struct zip_member member;
    struct error unused;
    bool is_there = zip_open(file.data, file.size, &zip, &unused) == ST_OK &&
                    zip_find(zip, "/extra/config.txt", &member) &&
                    zip_extract(&member, JSON_MAX_BYTES, text, &unused) == ST_OK;
    return is_there ? parse(text) : NULL;
}

cJSON *ultralytics_read(struct slice file) {
    struct buffer text = {0};
    cJSON *metadata =
        (onnx_recognise(file.data, file.size) ? read_onnx : read_torchscript)(file, &text);
    buffer_free(&text);
    return metadata;
}

static const cJSON *member_of(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static bool says(const cJSON *metadata, const char *key, const char *word) {
    const char *value = cJSON_GetStringValue(member_of(metadata, key));
    return value && strcmp(value, word) == 0;
}

static bool was_exported_with(const cJSON *metadata, const char *argument) {
    return cJSON_IsTrue(member_of(member_of(metadata, "args"), argument));
}

/* 0 unless it is a number from 1 to the limit. */
static int count_of(const cJSON *number, int most) {
    double value = cJSON_GetNumberValue(number);
    return value >= 1 && value <= most ? (int)value : 0;
}

static struct image_size size_of(const cJSON *metadata) {
    const cJSON *sides = member_of(metadata, "imgsz");
    return (struct image_size){count_of(cJSON_GetArrayItem(sides, 1), MAX_IMAGE_SIDE),
                               count_of(cJSON_GetArrayItem(sides, 0), MAX_IMAGE_SIDE)};
}

struct yolo_hints ultralytics_hints(const cJSON *metadata) {
    const cJSON *shape = member_of(metadata, "kpt_shape");
    struct yolo_hints hints = {
        .classes = cJSON_GetArraySize(member_of(metadata, "names")),
        .keypoints = count_of(cJSON_GetArrayItem(shape, 0), MAX_BOX_KEYPOINTS),
        .keypoint_values = count_of(cJSON_GetArrayItem(shape, 1), MAX_KEYPOINT_VALUES),
        .is_end_to_end =
            cJSON_IsTrue(member_of(metadata, "end2end")) || was_exported_with(metadata, "nms"),
        .is_rt_detr = says(metadata, "head", "RTDETRDecoder")};
    for (int task = TASK_DETECT; box_task_names[task]; task++)
        if (says(metadata, "task", box_task_names[task])) hints.task = (enum box_task)task;
    if (hints.keypoints && !hints.task) hints.task = TASK_POSE;
    return hints;
}

static bool is_complete(const cJSON *metadata) {
    struct image_size size = size_of(metadata);
    return size.width && size.height && cJSON_IsString(member_of(metadata, "task"));
}

/* The names are keyed by their indices, in the order of the data set's YAML file. */
static void write_labels(const cJSON *names, struct buffer *out) {
    int count = cJSON_GetArraySize(names);
    const char **ordered = calloc((size_t)count + 1, sizeof *ordered);
    out->failed |= !ordered;
    int64_t place = 0;
    for (const cJSON *name = names ? names->child : NULL; name && ordered; name = name->next) {
        int64_t index = place++;
        if (!name->string || text_to_integer(name->string, 0, count - 1, &index))
            ordered[index] = cJSON_GetStringValue(name);
    }
    bool is_whole = ordered && count;
    for (int i = 0; is_whole && i < count; i++) is_whole = ordered[i] != NULL;
    for (int i = 0; is_whole && i < count; i++) {
        buffer_append_text(out, i ? "," : ",\"labels\":[");
        json_write_string(out, ordered[i]);
    }
    if (is_whole) buffer_append_text(out, "]");
    free((void *)ordered);
}

static void write_input(const cJSON *metadata, struct buffer *out) {
    struct image_size size = size_of(metadata);
    int stride = count_of(member_of(metadata, "stride"), MAX_STRIDE);
    buffer_printf(out, "\"input\":{\"width\":%d,\"height\":%d,", (int)size.width, (int)size.height);
    if (says(metadata, "task", "classify") && size.width == size.height)
        buffer_printf(out, "\"resize\":\"crop\",\"short_side\":%d", (int)size.width);
    else if (says(metadata, "task", "classify"))
        buffer_append_text(out, "\"resize\":\"stretch\"");
    else if (ultralytics_hints(metadata).is_rt_detr)
        buffer_append_text(out, "\"resize\":\"stretch\",\"filter\":\"opencv\"");
    else {
        buffer_printf(out, "\"resize\":\"letterbox\",\"filter\":\"opencv\",\"fill\":%d",
                      LETTERBOX_GRAY);
        if (stride && was_exported_with(metadata, "dynamic"))
            buffer_printf(out, ",\"multiple_of\":%d", stride);
    }
    buffer_append_text(out, "}");
}

/* Nothing, for a task that no head is for. */
static void write_head(const cJSON *metadata, struct buffer *out) {
    struct yolo_hints hints = ultralytics_hints(metadata);
    const char *keys =
        says(metadata, "task", "classify")   ? "\"classes\",\"activation\":\"none\""
        : says(metadata, "task", "semantic") ? "\"mask\""
        : !hints.task                        ? NULL
        : hints.is_rt_detr
            ? "\"boxes\",\"layout\":\"yolov8\",\"coordinates\":\"fractions\",\"iou\":1"
        : hints.is_end_to_end
            ? "\"boxes\",\"layout\":\"end_to_end\",\"coordinates\":\"pixels\""
            : "\"boxes\",\"layout\":\"yolov8\",\"coordinates\":\"pixels\",\"iou\":" SUPPRESSION_IOU;
    if (!keys) return;
    buffer_printf(out, ",\"head\":{\"type\":%s", keys);
    write_labels(member_of(metadata, "names"), out);
    buffer_append_text(out, "}");
}

void ultralytics_write_manifest(const cJSON *metadata, struct buffer *out) {
    if (!is_complete(metadata)) return;
    buffer_printf(out, "{\"format\":%d,", MANIFEST_FORMAT);
    write_input(metadata, out);
    write_head(metadata, out);
    buffer_append_text(out, "}");
}

/* The client reads it as Python, which JSON is if it has no booleans and no null. */
char *ultralytics_describe(const cJSON *metadata) {
    static const char *const kept[] = {"task",      "head",   "imgsz", "names",
                                       "kpt_shape", "stride", "batch", "channels"};
    if (!is_complete(metadata)) return NULL;
    cJSON *told = cJSON_CreateObject();
    for (int i = 0; told && i < LENGTH(kept); i++)
        if (!cJSON_IsNull(member_of(metadata, kept[i])))
            cJSON_AddItemToObject(told, kept[i],
                                  cJSON_Duplicate(member_of(metadata, kept[i]), true));
    cJSON_AddNumberToObject(told, "end2end", cJSON_IsTrue(member_of(metadata, "end2end")));
    cJSON *arguments = cJSON_AddObjectToObject(told, "args");
    cJSON_AddNumberToObject(arguments, "nms", was_exported_with(metadata, "nms"));
    cJSON_AddNumberToObject(arguments, "dynamic", was_exported_with(metadata, "dynamic"));
    char *text = cJSON_PrintUnformatted(told);
    cJSON_Delete(told);
    return text;
}
