/* The advice that SARIF gives: one row for each problem. */
#include "cli/render/render.h"

#include <string.h>

static const advice rows[] = {
    {"leak",
     "An object or block was still live when the program ended, or finalized the library that "
     "made it.",
     "Free it on every path from the line that created it. For an MPI request, wait for it or "
     "call MPI_Request_free."},
    {"double-free", "An object or block was freed a second time.",
     "Give it one owner. Copies of a handle or pointer stay as they are when the original is "
     "freed."},
    {"stale-use", "An object or block was used after it had been freed.",
     "Move the free after the last use, or stop keeping a copy of the handle or pointer."},
    {"after-finalize", "An MPI object was used or freed after MPI_Finalize.",
     "Free it before MPI_Finalize. The destructor of a global or of a variable in main runs "
     "too late."},
    {"overrun", "Bytes beyond the end of a block were written.",
     "Compare the size that was allocated with the counts and indices used to fill it."},
    {"underrun", "Bytes before the start of a block were written.",
     "Look for a negative index, or a pointer that was moved back too far."},
    {"write-after-free", "A block or object was written after it had been freed.",
     "Free it later, and keep no pointer across a free or a realloc."},
    {"foreign-free", "A pointer was freed that this heap did not hand out.",
     "Free it the way it was allocated."},
    {"interior-free", "A pointer into the middle of a block was freed.",
     "Keep the pointer that the allocation returned, and free that."},
    {"exhaustion", "No further object of this kind could be created.",
     "The related places are the lines that hold most of them. Free those that are no longer "
     "needed."},
    {"freed-while-pending",
     "A buffer was freed while an MPI operation or window was still using it.",
     "Complete the operation, or free the window, before freeing the buffer."},
    {"changed-while-pending", "A buffer was changed while an MPI operation was still sending it.",
     "Wait for the operation before writing to the buffer, or send a copy."},
    {"overlap", "Two buffers that must be distinct share bytes.",
     "Use separate buffers, wait for the earlier operation, or pass MPI_IN_PLACE where the "
     "call allows it. In place of memcpy use memmove."},
    {"too-small", "A buffer is smaller than the count and datatype of its MPI call need.",
     "Check the count, the datatype's extent and the size that was allocated."},
    {"invalid-read", "Memory was read that is freed or lies outside every block.",
     "Check the index, and that the block is still live."},
    {"invalid-write", "Memory was written that is freed or lies outside every block.",
     "Check the index, and that the block is still live."},
    {"mismatched-free",
     "A block was freed by a function that does not go with the one that made it.",
     "Pair malloc with free, new with delete, and an array's new with an array's delete."},
    {"uninitialised-use", "The program's course depended on a value that was never set.",
     "Run again with VALGRIND_OPTS=--track-origins=yes to see where the value was made."},
    {"wrong-kind", "A handle of another kind of object was passed.",
     "Check for swapped arguments."},
    {"invalid-handle", "A handle was null, or had never been issued.",
     "Initialise the handle, and check that its allocation succeeded."},
    {"over-release", "An object was released more often than it was retained.",
     "Pair each release with a retain."},
    {"bad-unmap", "A range was unmapped that was not mapped.",
     "Unmap each mapping once, with its own length."},
    {"invalid-free", "A pointer was freed that is not the start of a live block.",
     "Free each block once, by the pointer that its allocation returned."},
    {"bad-argument", "A system call was given memory that is unset or not the program's.",
     "Initialise all that the call reads, padding included."},
    {NULL, "An object, a block or a setting was misused.",
     "The message says how, and the related places show what led to it."},
};

const advice *advice_for(const char *problem)
{
    const advice *row = rows;
    while (row->problem && strcmp(row->problem, problem) != 0)
        row++;
    return row;
}
