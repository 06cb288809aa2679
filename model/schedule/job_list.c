#include "model/schedule/job_list.h"

#include "model/job.h"

#include <string.h>

static void link_after(struct job_list *list, struct job *before, struct job *job) {
    job->list = list;
    job->previous = before;
    job->next = before ? before->next : list->first;
    *(before ? &before->next : &list->first) = job;
    *(job->next ? &job->next->previous : &list->last) = job;
    list->count++;
}

void job_list_add(struct job_list *list, struct job *job) {
    struct job *before = list->last;
    while (before && before->options.priority < job->options.priority) before = before->previous;
    link_after(list, before, job);
}

void job_list_remove(struct job *job) {
    struct job_list *list = job->list;
    *(job->previous ? &job->previous->next : &list->first) = job->next;
    *(job->next ? &job->next->previous : &list->last) = job->previous;
    list->count--;
    job->list = NULL;
}

void job_list_advance(struct job *job) {
    struct job *passed = job->previous;
    job_list_remove(passed);
    link_after(job->list, job, passed);
}

void job_list_replace(struct job *old, struct job *job) {
    job->ticket = old->ticket;
    job->queued_ns = old->queued_ns;
    if (job->options.priority == old->options.priority)
        link_after(old->list, old, job);
    else
        job_list_add(old->list, job);
    job_list_remove(old);
}

static bool has_one_priority(const struct job_list *list) {
    return list->first->options.priority == list->last->options.priority;
}

struct job *job_list_next(const struct job_list *list) {
    struct job *next = list->first;
    if (!next || list->turns < TURNS_PER_OLDEST - 1 || has_one_priority(list)) return next;
    for (struct job *job = next; job; job = job->next)
        if (job->ticket < next->ticket) next = job;
    return next;
}

void job_list_count_turn(struct job_list *list, const struct job *job) {
    bool passes_some = job->options.priority > list->last->options.priority;
    list->turns = passes_some ? (list->turns + 1) % TURNS_PER_OLDEST : 0;
}

struct job *job_list_find(const struct job_list *list, const char *latest) {
    for (struct job *job = *latest ? list->last : NULL; job; job = job->previous)
        if (strcmp(job->options.latest, latest) == 0) return job;
    return NULL;
}
