/* Two functions of PyTorch's libc10.so, under their real names. */
#ifndef STAND_IN_C10_H
#define STAND_IN_C10_H

#include <stddef.h>
#include <stdint.h>

void report_usage(void *start, int64_t change, size_t allocated, size_t reserved, uint16_t device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_refusal(int64_t bytes, size_t allocated, size_t reserved, uint16_t device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

#endif
