#include "proto/archive/tar.h"

#include <stdio.h>

/* Offsets and lengths in a header. */
enum {
    MODE_AT = 100,
    OWNER_AT = 108,
    GROUP_AT = 116,
    SIZE_AT = 124,
    TIME_AT = 136,
    CHECKSUM_AT = 148,
    TYPE_AT = 156,
    MAGIC_AT = 257,
    PREFIX_AT = 345,
    HEADER_HAS_MAP_AT = 482,
    MAP_CONTINUES_AT = 504,
    SHORT_NUMBER_BYTES = 8,
    LONG_NUMBER_BYTES = 12,
    PREFIX_BYTES = 155,
    BASE_256 = 0x80,
};

static const char zeros[TAR_BLOCK_BYTES];

static enum status malformed(struct error *error, const char *cause) {
    return FAIL(error, ST_BAD_STREAM, "the tar is malformed: %s; make it again with tar c", cause);
}

static size_t padding_of(uint64_t size) {
    return (size_t)(-size % TAR_BLOCK_BYTES);
}

static bool read_number(const char *field, int length, uint64_t *value) {
    int at = 0;
    *value = 0;
    if ((unsigned char)field[0] == BASE_256) {
        while (++at < length && *value >> 54 == 0) *value = *value << 8 | (unsigned char)field[at];
        return at == length;
    }
    while (at < length && field[at] == ' ') at++;
    for (; at < length && field[at] >= '0' && field[at] <= '7'; at++)
        *value = *value * 8 + (uint64_t)(field[at] - '0');
    return at == length || field[at] == ' ' || field[at] == '\0';
}

static int64_t checksum(const char *block, bool signed_bytes) {
    int64_t sum = 0;
    for (int i = 0; i < TAR_BLOCK_BYTES; i++) {
        bool own_field = i >= CHECKSUM_AT && i < CHECKSUM_AT + SHORT_NUMBER_BYTES;
        int byte = own_field ? ' ' : (unsigned char)block[i];
        sum += signed_bytes && byte > INT8_MAX ? byte - 256 : byte;
    }
    return sum;
}

/* Some old writers summed signed bytes. */
static bool is_header(const char *block) {
    uint64_t stated;
    return read_number(block + CHECKSUM_AT, SHORT_NUMBER_BYTES, &stated) && stated > 0 &&
           ((int64_t)stated == checksum(block, false) || (int64_t)stated == checksum(block, true));
}

enum recognition tar_recognise(struct slice start) {
    if (start.size < TAR_BLOCK_BYTES) return RECOGNISED_NOT_YET;
    return is_header(start.data) ? RECOGNISED_YES : RECOGNISED_NO;
}

static void set_long_name(struct tar_reader *reader, struct slice name) {
    name = slice_take(&name, sizeof reader->name - 1);
    if (name.size) memcpy(reader->name, name.data, name.size);
    reader->name[name.size] = '\0';
    reader->next.has_name = *reader->name;
}

static bool take_decimal(struct slice *text, uint64_t *value) {
    size_t before = text->size;
    for (*value = 0; text->size && *text->data >= '0' && *text->data <= '9'; slice_take(text, 1)) {
        if (*value >> 58) return false;
        *value = *value * 10 + (uint64_t)(*text->data - '0');
    }
    return text->size < before;
}

static bool take_prefix(struct slice *text, const char *prefix) {
    if (!slice_starts_with(*text, prefix, strlen(prefix))) return false;
    slice_take(text, strlen(prefix));
    return true;
}

static bool apply_pax_record(struct tar_reader *reader, struct slice record) {
    if (take_prefix(&record, "GNU.sparse.")) {
        reader->next.is_sparse = true;
        if (take_prefix(&record, "name=")) set_long_name(reader, record);
    } else if (take_prefix(&record, "path=")) {
        /* A sparse file's path is a made-up one. */
        if (!reader->next.is_sparse || !reader->next.has_name) set_long_name(reader, record);
    } else if (take_prefix(&record, "size=") && record.size) {
        reader->next.has_size = true;
        return take_decimal(&record, &reader->next.size) && !record.size;
    }
    return true;
}

/* Each record is "LENGTH key=value\n", and LENGTH counts all of that. */
static bool apply_pax(struct tar_reader *reader, struct slice records) {
    while (records.size && *records.data) {
        struct slice rest = records;
        uint64_t length;
        if (!take_decimal(&rest, &length) || !take_prefix(&rest, " ")) return false;
        size_t lead = records.size - rest.size;
        if (length <= lead || length > records.size || records.data[length - 1] != '\n' ||
            !apply_pax_record(reader, slice_take(&rest, length - lead - 1)))
            return false;
        slice_take(&records, length);
    }
    return true;
}

static const char *refusal_of(char type, bool is_sparse) {
    if (is_sparse || type == 'S') return "this is a sparse file; make the tar without --sparse";
    switch (type) {
    case '1': return "this is a hard link, with no bytes of its own; use tar --hard-dereference";
    case '2': return "this is a symbolic link, with no bytes of its own; use tar --dereference";
    case '3':
    case '4':
    case '6': return "this is a device or a pipe; send only files";
    case 'M': return "this is the rest of a file from another volume; send a tar of one volume";
    default: return NULL;
    }
}

static void expect_content(struct tar_reader *reader, int state, uint64_t size) {
    reader->state = state;
    reader->left_bytes = size;
    reader->padding_bytes = padding_of(size);
}

static void begin_member(struct tar_reader *reader, uint64_t size, struct member_event *event) {
    const char *block = reader->block;
    char type = block[TYPE_AT];
    if (!reader->next.has_name) {
        /* GNU's format, whose magic ends in a space, keeps other things there. */
        bool has_prefix = memcmp(block + MAGIC_AT, "ustar", 6) == 0 && block[PREFIX_AT];
        snprintf(reader->name, sizeof reader->name, "%.*s%s%.*s", has_prefix ? PREFIX_BYTES : 0,
                 block + PREFIX_AT, has_prefix ? "/" : "", TAR_SHORT_NAME_BYTES, block);
    }
    if (reader->next.has_size) size = reader->next.size;
    if (type >= '1' && type <= '6') size = 0;
    const char *refusal = refusal_of(type, reader->next.is_sparse);
    memset(&reader->next, 0, sizeof reader->next);

    size_t length = strlen(reader->name);
    bool is_v7_folder = !size && length && reader->name[length - 1] == '/';
    if (type == '5' || type == 'D' || type == 'V' || is_v7_folder) {
        expect_content(reader, TAR_SKIP, size);
        return;
    }
    expect_content(reader, type == 'S' && block[HEADER_HAS_MAP_AT] ? TAR_SPARSE_MAP : TAR_FILE,
                   size);
    *event = (struct member_event){
        .step = MEMBER_BEGINS, .name = reader->name, .claimed_bytes = size, .refusal = refusal};
}

/* Headers may follow the end mark, so that nothing is lost from archives joined with cat. */
static enum status read_header(struct tar_reader *reader, struct member_event *event,
                               struct error *error) {
    uint64_t size;
    reader->at_end = memcmp(reader->block, zeros, TAR_BLOCK_BYTES) == 0;
    if (reader->at_end) return ST_OK;
    if (!is_header(reader->block)) return malformed(error, "a header's checksum is wrong");
    if (!read_number(reader->block + SIZE_AT, LONG_NUMBER_BYTES, &size))
        return malformed(error, "a header's size is not a number in range");
    switch (reader->block[TYPE_AT]) {
    case 'L': expect_content(reader, TAR_LONG_NAME, size); break;
    case 'x':
    case 'X':
        if (size > TAR_MAX_PAX_BYTES) return malformed(error, "a pax header is over 4 MiB");
        expect_content(reader, TAR_PAX, size);
        break;
    case 'g':
    case 'K': expect_content(reader, TAR_SKIP, size); break;
    default: begin_member(reader, size, event);
    }
    return ST_OK;
}

static bool fill_block(struct tar_reader *reader, struct slice *input) {
    struct slice piece = slice_take(input, TAR_BLOCK_BYTES - reader->block_size);
    memcpy(reader->block + reader->block_size, piece.data, piece.size);
    reader->block_size = (reader->block_size + piece.size) % TAR_BLOCK_BYTES;
    return reader->block_size == 0;
}

static void read_content(struct tar_reader *reader, struct slice *input,
                         struct member_event *event) {
    struct slice piece = slice_take(input, reader->left_bytes);
    reader->left_bytes -= piece.size;
    if (reader->state == TAR_FILE)
        *event = (struct member_event){.step = MEMBER_DATA, .data = piece};
    if (reader->state == TAR_LONG_NAME)
        piece = slice_take(&piece, MEMBER_NAME_BYTES - reader->extension.size);
    if (reader->state == TAR_LONG_NAME || reader->state == TAR_PAX)
        buffer_append(&reader->extension, piece.data, piece.size);
}

static enum status end_content(struct tar_reader *reader, struct member_event *event,
                               struct error *error) {
    struct slice extension = {reader->extension.data, reader->extension.size};
    if (reader->extension.failed) return FAIL_MEMORY(error);
    if (reader->state == TAR_FILE) event->step = MEMBER_ENDS;
    if (reader->state == TAR_LONG_NAME) set_long_name(reader, extension);
    if (reader->state == TAR_PAX && !apply_pax(reader, extension))
        return malformed(error, "a pax header cannot be read");
    buffer_free(&reader->extension);
    reader->state = TAR_HEADER;
    return ST_OK;
}

enum status tar_read(struct tar_reader *reader, struct slice *input, struct member_event *event,
                     struct error *error) {
    *event = (struct member_event){.step = MEMBER_NEEDS_INPUT};
    while (event->step == MEMBER_NEEDS_INPUT) {
        bool in_content = reader->state != TAR_HEADER && reader->state != TAR_SPARSE_MAP;
        if (in_content && !reader->left_bytes) {
            TRY(end_content(reader, event, error));
        } else if (!input->size) {
            break;
        } else if (in_content) {
            read_content(reader, input, event);
        } else if (reader->state == TAR_SPARSE_MAP) {
            if (fill_block(reader, input) && !reader->block[MAP_CONTINUES_AT])
                reader->state = TAR_FILE;
        } else if (reader->padding_bytes) {
            reader->padding_bytes -= slice_take(input, reader->padding_bytes).size;
        } else if (fill_block(reader, input)) {
            TRY(read_header(reader, event, error));
        }
    }
    return ST_OK;
}

bool tar_is_complete(const struct tar_reader *reader) {
    return reader->at_end && memcmp(reader->block, zeros, reader->block_size) == 0;
}

void tar_reader_free(struct tar_reader *reader) {
    buffer_free(&reader->extension);
}

static void write_number(char *field, int length, uint64_t value) {
    bool fits_octal = value >> 3 * (length - 1) == 0;
    if (fits_octal) {
        for (int at = length - 2; at >= 0; at--, value >>= 3) field[at] = (char)('0' + (value & 7));
    } else {
        for (int at = length - 1; at > 0; at--, value >>= 8) field[at] = (char)value;
        field[0] = (char)BASE_256;
    }
}

void tar_write_header(struct buffer *out, const char *name, uint64_t size, time_t modified) {
    static const char magic[] = {'u', 's', 't', 'a', 'r', '\0', '0', '0'};
    char block[TAR_BLOCK_BYTES] = {[TYPE_AT] = '0'};
    snprintf(block, TAR_SHORT_NAME_BYTES, "%s", name);
    write_number(block + MODE_AT, SHORT_NUMBER_BYTES, 0644);
    write_number(block + OWNER_AT, SHORT_NUMBER_BYTES, 0);
    write_number(block + GROUP_AT, SHORT_NUMBER_BYTES, 0);
    write_number(block + SIZE_AT, LONG_NUMBER_BYTES, size);
    write_number(block + TIME_AT, LONG_NUMBER_BYTES, (uint64_t)modified);
    memcpy(block + MAGIC_AT, magic, sizeof magic);
    write_number(block + CHECKSUM_AT, SHORT_NUMBER_BYTES, (uint64_t)checksum(block, false));
    buffer_append(out, block, sizeof block);
}

void tar_write_padding(struct buffer *out, uint64_t size) {
    buffer_append(out, zeros, padding_of(size));
}

void tar_write_end(struct buffer *out) {
    buffer_append(out, zeros, sizeof zeros);
    buffer_append(out, zeros, sizeof zeros);
}
