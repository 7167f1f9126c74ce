/* Whether and how this process's heap is traced. */
#ifndef HAFT_AUDIT_HEAP_START_H
#define HAFT_AUDIT_HEAP_START_H

/* Decides the mode, once. The first call of any exported function may come before constructors. */
void audit_heap_start(void);

#endif
