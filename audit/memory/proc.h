/* Reading /proc at the end of a process, when neither malloc nor stdio may be used. */
#ifndef HAFT_AUDIT_MEMORY_PROC_H
#define HAFT_AUDIT_MEMORY_PROC_H

#include <stdbool.h>
#include <stdint.h>

/* The whole text of a file, in pages of its own that are never given back; or NULL. Nothing is
 * mapped or unmapped between its first byte and its last. */
char *audit_proc_read(const char *path);

typedef struct audit_mapping {
    uintptr_t start, end;
    char permissions[5];
    const char *name;
} audit_mapping;

/* Takes the next line off the text of a list of mappings. Returns false at its end. */
bool audit_proc_next_mapping(char **text, audit_mapping *mapping);

/* Visits the entries of an open folder whose names are numbers, from the start. */
void audit_proc_each(int folder, void (*visit)(int folder, int number, void *argument),
                     void *argument);

#endif
