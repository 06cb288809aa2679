#include "proto/image/tiff_pages.h"

#include "proto/core/byte_order.h"

#include <math.h>
#include <string.h>

enum { MAX_CHILDREN = 16, MAX_DESCRIPTION_BYTES = 256 };

struct file {
    const uint8_t *data;
    size_t size;
    bool big_endian;
    size_t word, count_bytes; /* 4 and 2, or in a BigTIFF 8 and 8 */
    uint64_t entries_left;    /* Directories may overlap. */
};

struct field {
    uint64_t count, at;
    size_t width; /* of a value */
};

struct directory {
    uint64_t offset, width, height, slices, tag_bytes;
    bool is_reduced, is_mask, is_tiled, is_mosaic, has_pattern, is_dng;
    struct field children;
};

/* 0 past the end. */
static uint64_t number(const struct file *file, uint64_t at, size_t bytes) {
    if (at > file->size || bytes > file->size - at) return 0;
    return read_number(file->data + at, bytes, file->big_endian);
}

static size_t entry_bytes(const struct file *file) {
    return 4 + 2 * file->word;
}

/* 0 unless they all lie in the file. */
static uint64_t entry_count(const struct file *file, uint64_t offset) {
    uint64_t count = offset ? number(file, offset, file->count_bytes) : 0;
    return count && count <= (file->size - offset - file->count_bytes) / entry_bytes(file) ? count
                                                                                           : 0;
}

static uint64_t next_offset(const struct file *file, uint64_t offset) {
    uint64_t count = entry_count(file, offset);
    return count ? number(file, offset + file->count_bytes + count * entry_bytes(file), file->word)
                 : 0;
}

/* How many different directories a chain has, by Floyd's method, since it may loop. */
static uint64_t chain_length(const struct file *file, uint64_t first) {
    uint64_t slow = first;
    uint64_t fast = first;
    do { /* An end is 0, which leads to itself. */
        slow = next_offset(file, slow);
        fast = next_offset(file, next_offset(file, fast));
    } while (slow != fast);
    uint64_t length = 0;
    for (slow = first; slow != fast; length++) {
        slow = next_offset(file, slow);
        fast = next_offset(file, fast);
    }
    do {
        fast = next_offset(file, fast);
        length += slow != 0;
    } while (slow != fast);
    return length;
}

/* Empty if its values are not in the file. */
static struct field read_field(const struct file *file, uint64_t entry) {
    static const uint8_t widths[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8};
    uint64_t type = number(file, entry + 2, 2);
    struct field field = {number(file, entry + 4, file->word), entry + 4 + file->word,
                          type < sizeof widths ? widths[type] : 0};
    if (field.count > file->size) return (struct field){0};
    uint64_t bytes = field.count * field.width;
    if (bytes > file->word) field.at = number(file, field.at, file->word);
    return field.at <= file->size && bytes <= file->size - field.at ? field : (struct field){0};
}

/* ImageJ gives a large stack one directory, and its length only in words. */
static uint64_t imagej_slices(const struct file *file, struct field description) {
    const uint8_t *text = file->data + description.at;
    size_t size = description.count * description.width;
    if (size > MAX_DESCRIPTION_BYTES) size = MAX_DESCRIPTION_BYTES;
    if (size < 7 || memcmp(text, "ImageJ=", 7) != 0) return 0;
    const uint8_t *key = memmem(text, size, "\nimages=", 8);
    uint64_t slices = 0;
    for (size_t i = key ? (size_t)(key + 8 - text) : size;
         i < size && text[i] >= '0' && text[i] <= '9'; i++)
        slices = 10 * slices + (text[i] - '0');
    return slices;
}

static void read_entry(const struct file *file, uint64_t entry, struct directory *directory) {
    enum { CFA = 32803, LINEAR_RAW = 34892, SONY = 32767, NIKON = 34713, PENTAX = 65535 };
    struct field field = read_field(file, entry);
    uint64_t value = field.count ? number(file, field.at, field.width) : 0;
    directory->tag_bytes += field.count * field.width;
    switch (number(file, entry, 2)) {
    case 254: /* NewSubfileType */
        directory->is_reduced |= value & 1;
        directory->is_mask = value & 4;
        break;
    case 255: directory->is_reduced |= value == 2; break; /* SubfileType */
    case 256: directory->width = value & UINT32_MAX; break;
    case 257: directory->height = value & UINT32_MAX; break;
    case 259: /* Compression */
        directory->is_mosaic |= value == SONY || value == NIKON || value == PENTAX;
        break;
    case 262: directory->is_mosaic |= value == CFA || value == LINEAR_RAW; break;
    case 270: /* ImageDescription */
        if (!directory->slices) directory->slices = imagej_slices(file, field);
        break;
    case 322: directory->is_tiled = true; break;
    case 330: directory->children = field; break;
    case 32997: /* ImageDepth */
        if (value > 1) directory->slices = value;
        break;
    case 33422: directory->has_pattern = true; break;
    case 50706: directory->is_dng = true; break;
    default: break;
    }
}

static bool read_directory(struct file *file, uint64_t offset, struct directory *directory) {
    *directory = (struct directory){offset};
    uint64_t count = entry_count(file, offset);
    if (!count || count > file->entries_left) return false;
    file->entries_left -= count;
    for (uint64_t i = 0; i < count; i++)
        read_entry(file, offset + file->count_bytes + i * entry_bytes(file), directory);
    return true;
}

struct search {
    struct directory first, page; /* of the file, and of its pages */
    uint64_t most_pixels, pages;
    bool is_raw;
    struct buffer *list; /* or NULL */
};

typedef void visitor(struct search *search, const struct directory *directory, bool is_child);

static void visit_all(struct file file, uint64_t offset, uint64_t length, visitor *visit,
                      struct search *search) {
    struct directory parent, child;
    for (; length && read_directory(&file, offset, &parent); length--) {
        visit(search, &parent, false);
        struct field children = parent.children;
        for (uint64_t i = 0; i < children.count && i < MAX_CHILDREN; i++)
            if (read_directory(
                    &file, number(&file, children.at + i * children.width, children.width), &child))
                visit(search, &child, true);
        offset = next_offset(&file, offset);
    }
}

static void measure(struct search *search, const struct directory *directory, bool is_child) {
    if (!search->first.offset) search->first = *directory;
    search->is_raw |= directory->is_mosaic || (is_child && directory->has_pattern) ||
                      (directory->is_dng && directory->is_reduced);
    uint64_t pixels = directory->width * directory->height;
    if (!directory->is_mask && pixels > search->most_pixels) search->most_pixels = pixels;
}

/* Scanners of slides do not mark the levels of their pyramids. */
static bool is_level_of(const struct directory *page, const struct directory *level) {
    if (!page->is_tiled || level->width >= page->width || level->height >= page->height)
        return false;
    double scale = (double)level->width / (double)page->width;
    double slack = 1 + (double)page->height / (double)page->width;
    return fabs(scale * (double)page->height - (double)level->height) <= slack;
}

static void count_page(struct search *search, const struct directory *directory, bool is_child) {
    uint64_t pixels = directory->width * directory->height;
    /* A file may mark all its pages as reduced from an original that it does not hold. */
    if (!pixels || directory->is_mask || (directory->is_reduced && pixels < search->most_pixels))
        return;
    if (!search->pages)
        search->page = *directory;
    else if (is_child || is_level_of(&search->page, directory))
        return;
    search->pages++;
    struct tiff_page page = {directory->offset, directory->tag_bytes};
    if (search->list && !search->is_raw) buffer_append(search->list, &page, sizeof page);
}

static struct tiff_pages search_file(const uint8_t *data, size_t size, struct buffer *list) {
    struct file file = {data, size, size && data[0] == 'M', 4, 2, size};
    if (number(&file, 2, 2) == 43) file.word = file.count_bytes = 8;
    uint64_t first = number(&file, file.word, file.word);
    uint64_t length = chain_length(&file, first);
    struct search search = {.list = list};
    visit_all(file, first, length, measure, &search);
    search.page = search.first;
    visit_all(file, first, length, count_page, &search);
    uint64_t count = search.pages > 1 ? search.pages : search.page.slices;
    return (struct tiff_pages){
        search.is_raw,
        count < 1           ? 1
        : count > INT32_MAX ? INT32_MAX
                            : (int)count,
        {search.page.offset == first ? 0 : search.page.offset, search.page.tag_bytes}};
}

struct tiff_pages tiff_find_pages(const uint8_t *data, size_t size) {
    return search_file(data, size, NULL);
}

int tiff_list_pages(const uint8_t *data, size_t size, struct buffer *list) {
    bool is_tiff = size >= 2 && (memcmp(data, "II", 2) == 0 || memcmp(data, "MM", 2) == 0);
    return is_tiff ? search_file(data, size, list).count : 1;
}
