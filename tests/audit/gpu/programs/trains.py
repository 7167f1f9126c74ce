"""Keeps each step's output in the stand-in for PyTorch's pool. The argument is its size in MiB."""
import ctypes
import sys
import time

pool = ctypes.CDLL("libc10_cuda.so")
pool.tensor_new.restype = pool.tensor_backward.restype = ctypes.c_void_p
pool.max_memory_allocated.restype = ctypes.c_size_t
MIB = 1 << 20

weights = pool.tensor_new(7 * MIB)  # LINE: weights
gradients = pool.tensor_backward(9 * MIB)  # LINE: backward
kept = []
for step in range(100):
    scratch = pool.tensor_new(5 * MIB)
    kept.append(pool.tensor_new(int(sys.argv[1]) * MIB))  # LINE: kept
    pool.tensor_delete(ctypes.c_void_p(scratch))
    if not kept[-1]:
        for each in kept[:-1]:
            pool.tensor_delete(ctypes.c_void_p(each))
        raise MemoryError("CUDA out of memory")
    time.sleep(0.008)
print(pool.max_memory_allocated())
