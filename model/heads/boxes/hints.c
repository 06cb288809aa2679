#include "model/heads/boxes/hints.h"

#include "proto/archive/onnx.h"
#include "proto/archive/zip.h"
#include "proto/json/read.h"

enum { MAX_KEYPOINT_VALUES = 1 << 20 };

static const cJSON *member_of(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static int keypoint_values_of(const cJSON *shape) {
    double values = cJSON_GetNumberValue(cJSON_GetArrayItem(shape, 0)) *
                    cJSON_GetNumberValue(cJSON_GetArrayItem(shape, 1));
    return values > 0 && values <= MAX_KEYPOINT_VALUES ? (int)values : 0;
}

static struct yolo_hints read_config(const cJSON *config) {
    const char *task = cJSON_GetStringValue(member_of(config, "task"));
    const char *head = cJSON_GetStringValue(member_of(config, "head"));
    return (struct yolo_hints){
        .task = !task                          ? YOLO_OTHER
                : strcmp(task, "segment") == 0 ? YOLO_SEGMENT
                : strcmp(task, "obb") == 0     ? YOLO_ORIENTED
                                               : YOLO_OTHER,
        .classes = cJSON_GetArraySize(member_of(config, "names")),
        .keypoint_values = keypoint_values_of(member_of(config, "kpt_shape")),
        .is_end_to_end = cJSON_IsTrue(member_of(config, "end2end")) ||
                         cJSON_IsTrue(member_of(member_of(config, "args"), "nms")),
        .is_rt_detr = head && strcmp(head, "RTDETRDecoder") == 0};
}

static bool has_metadata(struct slice file, const char *key, const char *part) {
    struct slice value = onnx_metadata(file, key);
    return value.size && memmem(value.data, value.size, part, strlen(part));
}

/* Of a dict as Python prints it, whose keys are not strings. */
static int count_entries(struct slice dict) {
    int count = 0;
    char quote = 0;
    for (size_t i = 0; i < dict.size; i++) {
        char byte = dict.data[i];
        if (byte == '\\')
            i++;
        else if (quote ? byte == quote : byte == '\'' || byte == '"')
            quote = (char)(quote ? 0 : byte);
        else if (!quote && byte == ':')
            count++;
    }
    return count;
}

/* The same keys, each with its value as Python prints it. */
static struct yolo_hints read_onnx(struct slice file) {
    enum { MAX_SHAPE_BYTES = 64 };
    struct slice text = onnx_metadata(file, "kpt_shape");
    cJSON *shape =
        text.size <= MAX_SHAPE_BYTES ? cJSON_ParseWithLength(text.data, text.size) : NULL;
    struct yolo_hints hints = {.task = has_metadata(file, "task", "segment") ? YOLO_SEGMENT
                                       : has_metadata(file, "task", "obb")   ? YOLO_ORIENTED
                                                                             : YOLO_OTHER,
                               .classes = count_entries(onnx_metadata(file, "names")),
                               .keypoint_values = keypoint_values_of(shape),
                               .is_end_to_end = has_metadata(file, "end2end", "True") ||
                                                has_metadata(file, "args", "'nms': True"),
                               .is_rt_detr = has_metadata(file, "head", "RTDETRDecoder")};
    cJSON_Delete(shape);
    return hints;
}

struct yolo_hints hints_read_yolo(struct slice archive) {
    if (onnx_recognise(archive.data, archive.size)) return read_onnx(archive);
    struct zip zip;
    struct zip_member member;
    struct error unused;
    struct buffer text = {0};
    cJSON *config = NULL;
    if (zip_open(archive.data, archive.size, &zip, &unused) == ST_OK &&
        zip_find(zip, "/extra/config.txt", &member) &&
        zip_extract(&member, JSON_MAX_BYTES, &text, &unused) == ST_OK)
        config = json_read_object(buffer_text(&text), text.size, ST_BAD_MODEL, &unused);
    struct yolo_hints hints = read_config(config);
    cJSON_Delete(config);
    buffer_free(&text);
    return hints;
}
