/* Adds one process's heap to the job's usage: by stack, by line, and as growth. */
#ifndef HAFT_CLI_TIMELINE_HEAP_H
#define HAFT_CLI_TIMELINE_HEAP_H

#include "cli/timeline/usage.h"

/* A stack that holds or held something, and its live bytes at each point of the process's
 * `heap_trace` but the last, which is the present. No figure is negative or above HEAP_MOST. */
typedef struct heap_reading {
    heap_stack stack;
    int64_t history[GROWTH_WINDOWS - 1];
} heap_reading;

#define HEAP_MOST (INT64_C(1) << 52)

/* Sets the process's `heap` and `top`, and the bytes of its trace's last point. */
void heap_add(report *job, process_usage *process, const heap_reading *stacks, size_t count);

#endif
