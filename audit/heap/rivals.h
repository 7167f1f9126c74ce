/* Other ways to the heap than the functions that haft stands in for. */
#ifndef HAFT_AUDIT_HEAP_RIVALS_H
#define HAFT_AUDIT_HEAP_RIVALS_H

/* Why this process's heap must be left alone, or NULL. */
const char *audit_heap_obstacle(void);

/* Leads the ways that can be led to haft. */
void audit_heap_take_over(void);

#endif
