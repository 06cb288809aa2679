/* The files of server/page, which cmake/Page.cmake compiles in. Any thread. */
#ifndef SACCADE_SERVER_ROUTES_NATIVE_PAGE_FILES_H
#define SACCADE_SERVER_ROUTES_NATIVE_PAGE_FILES_H

struct page_file {
    const char *name;
    const char *start, *end;
};

/* It ends with a row that has no name. */
extern const struct page_file page_files[];

#endif
