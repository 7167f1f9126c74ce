/* A stand-in for libc10.so: the two functions that PyTorch's pool calls. */
#include "c10.h"

void report_usage(void *start, int64_t change, size_t allocated, size_t reserved, uint16_t device)
{
    (void)start, (void)change, (void)allocated, (void)reserved, (void)device;
}

void report_refusal(int64_t bytes, size_t allocated, size_t reserved, uint16_t device)
{
    (void)bytes, (void)allocated, (void)reserved, (void)device;
}
