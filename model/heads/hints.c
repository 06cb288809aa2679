#include "model/heads/hints.h"

#include "proto/archive/zip.h"
#include "proto/json/read.h"

enum { MAX_KEYPOINT_VALUES = 1 << 20 };

static const cJSON *member_of(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static struct yolo_hints read_config(const cJSON *config) {
    const char *task = cJSON_GetStringValue(member_of(config, "task"));
    const char *head = cJSON_GetStringValue(member_of(config, "head"));
    const cJSON *shape = member_of(config, "kpt_shape");
    double values = cJSON_GetNumberValue(cJSON_GetArrayItem(shape, 0)) *
                    cJSON_GetNumberValue(cJSON_GetArrayItem(shape, 1));
    return (struct yolo_hints){
        .task = !task                          ? YOLO_OTHER
                : strcmp(task, "segment") == 0 ? YOLO_SEGMENT
                : strcmp(task, "obb") == 0     ? YOLO_ORIENTED
                                               : YOLO_OTHER,
        .classes = cJSON_GetArraySize(member_of(config, "names")),
        .keypoint_values = values > 0 && values <= MAX_KEYPOINT_VALUES ? (int)values : 0,
        .is_end_to_end = cJSON_IsTrue(member_of(config, "end2end")) ||
                         cJSON_IsTrue(member_of(member_of(config, "args"), "nms")),
        .is_rt_detr = head && strcmp(head, "RTDETRDecoder") == 0};
}

struct yolo_hints hints_read_yolo(struct slice archive) {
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
