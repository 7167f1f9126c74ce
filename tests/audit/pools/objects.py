"""Keeps 32 MB of floats and 16 MB of short strings, beside objects that die at once."""
import os
from typing import Any

floats: list[Any] = [None] * 1_000_000
strings: list[Any] = [None] * 200_000
for step in range(40):
    total = sum([float(k) for k in range(30_000)])  # churn
    for k in range(step * 25_000, step * 25_000 + 25_000):
        floats[k] = k * 0.5  # floats
    for k in range(step * 5_000, step * 5_000 + 5_000):
        strings[k] = "%030d" % k  # strings
if os.fork() == 0:
    del floats, strings
    os._exit(0)
print(total, sum(floats), len(set(map(len, strings))), os.wait()[1])
