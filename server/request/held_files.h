/* The files of one request whose features later pairs may name. One thread at a time. */
#ifndef SACCADE_SERVER_REQUEST_HELD_FILES_H
#define SACCADE_SERVER_REQUEST_HELD_FILES_H

#include "model/match/features.h"

struct held_file {
    char *name; /* first, so that the address of a name is a key */
    int holders;
    bool is_done;
    struct features *features; /* NULL if it has failed */
    struct error error;
};

/* Zeroed is empty. */
struct held_files {
    void *tree;
    size_t bytes; /* of all that have a holder, whether or not they still have their name */
};

/* It takes the place of any earlier one of its name. NULL if there is no memory. */
struct held_file *held_files_add(struct held_files *all, const char *name);
/* NULL if there is none. */
struct held_file *held_files_find(const struct held_files *all, const char *name);
void held_files_forget(struct held_files *all, const char *name);
void held_files_forget_all(struct held_files *all);

/* Takes the features, which are NULL if the file's error has been set. */
void held_file_finish(struct held_files *all, struct held_file *file, struct features *features);

/* Both take NULL too. */
struct held_file *held_file_hold(struct held_file *file);
void held_file_release(struct held_files *all, struct held_file *file);

#endif
