/* A Kokkos tool that prints what it is told. With TIMER it takes no interest in memory. */
#include <inttypes.h>
#include <stdio.h>

typedef struct space {
    char name[64];
} space;

void kokkosp_init_library(int order, uint64_t version, uint32_t devices, void *details);
void kokkosp_allocate_data(space where, const char *label, const void *start, uint64_t size);
void kokkosp_deallocate_data(space where, const char *label, const void *start, uint64_t size);

void kokkosp_init_library(int order, uint64_t version, uint32_t devices, void *details)
{
    printf("started %d %" PRIu64 " %" PRIu32 " %p\n", order, version, devices, details);
}

#ifndef TIMER
void kokkosp_allocate_data(space where, const char *label, const void *start, uint64_t size)
{
    printf("allocated %s %s %d %" PRIu64 "\n", where.name, label, start != NULL, size);
}

void kokkosp_deallocate_data(space where, const char *label, const void *start, uint64_t size)
{
    printf("freed %s %s %d %" PRIu64 "\n", where.name, label, start != NULL, size);
}
#endif
