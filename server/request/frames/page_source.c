/* Every item has the whole file, and its page's place in it, so that pages are decoded in parallel.
 */
#include "server/request/frames/page_source.h"

#include <stdlib.h>

struct pages {
    struct buffer file;
    struct buffer list; /* of struct tiff_page */
    int claimed;        /* which may be more, in a stack that has one directory */
};

static void find_pages(void *context) {
    struct pages *pages = ((struct inference *)context)->source_state;
    pages->claimed =
        tiff_list_pages((const uint8_t *)pages->file.data, pages->file.size, &pages->list);
    if (!pages->list.size)
        buffer_append(&pages->list, &(struct tiff_page){0}, sizeof(struct tiff_page));
}

static enum source_step next_page(struct inference *inference, struct unpacked_file *file,
                                  struct error *error) {
    struct pages *pages = inference->source_state;
    int64_t every = inference->frames.every;
    int64_t count = (int64_t)(pages->list.size / sizeof(struct tiff_page));
    int64_t index = (inference->window.added + every - 1) / every * every;
    if (pages->list.failed) {
        (void)FAIL_MEMORY(error);
    } else if (index < count) {
        window_skip_to(&inference->window, index);
        file->bytes = buffer_borrow(&pages->file);
        file->bytes.capacity = 0; /* It is counted once, as the source's. */
        file->frame.page = ((const struct tiff_page *)pages->list.data)[index];
        return SOURCE_ITEM;
    } else if (index < pages->claimed) {
        error_set(error, ST_UNSUPPORTED_FORMAT,
                  "the TIFF keeps its %d slices in one page; save it with a page for each",
                  pages->claimed);
    }
    return SOURCE_ENDED;
}

static void dispose_pages(struct inference *inference) {
    struct pages *pages = inference->source_state;
    buffer_free(&pages->file);
    buffer_free(&pages->list);
    free(pages);
}

enum source_step page_source_take_over(struct inference *inference, struct unpacked_file *file,
                                       struct error *error) {
    static const struct item_source page_source = {.next = next_page, .dispose = dispose_pages};
    struct pages *pages = calloc(1, sizeof *pages);
    if (!pages) (void)FAIL_MEMORY(error);
    if (!pages || inference_become_stream(inference, error) != ST_OK) {
        free(pages);
        unpacked_file_free(file);
        return SOURCE_ENDED;
    }
    *pages = (struct pages){buffer_take(&file->bytes), {file->bytes.allocator}};
    unpacked_file_free(file);
    inference->window.source_bytes = pages->file.capacity;
    inference->source_state = pages;
    inference->protocol.source = &page_source;
    inference_offload(inference, find_pages);
    return SOURCE_PENDING;
}
