/* A library that takes device memory and never gives it back. */
#include "runtime.h"

void keep(void);

void keep(void)
{
    void *block;
    cudaMalloc(&block, MIB); /* LINE: kept */
}
