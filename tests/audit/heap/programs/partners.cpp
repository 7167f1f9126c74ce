// Frees blocks by the wrong partner, and then by the right one in every form.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <vector>

namespace {

// Hides a pointer's origin from the compiler, which would warn, or leave the block out.
template <class T> T *hidden(T *pointer)
{
    T *volatile copy = pointer;
    return copy;
}

struct Counted {
    ~Counted() { hidden(this); }
    long value = 0;
};

struct alignas(64) Wide {
    char bytes[64];
};

// NOLINTBEGIN(clang-analyzer-unix.MismatchedDeallocator)
void mismatch(size_t count)
{
    std::free(hidden(new int));                                     // EXPECT: mismatched-free memory x 2
    std::free(hidden(new int[count]));                              // EXPECT: mismatched-free memory x 2
    delete hidden(new int[count]);                                  // EXPECT: mismatched-free memory x 2
    delete[] hidden(new int);                                       // EXPECT: mismatched-free memory x 2
    delete hidden(static_cast<int *>(std::malloc(4 * count)));      // EXPECT: mismatched-free memory x 2
    delete[] hidden(static_cast<int *>(std::calloc(count, 4)));     // EXPECT: mismatched-free memory x 2
    delete[] hidden(strdup("text"));                                // EXPECT: mismatched-free memory x 2
    delete hidden(new (std::nothrow) int[count]);                   // EXPECT: mismatched-free memory x 2
    delete hidden(new Wide[count]);                                 // EXPECT: mismatched-free memory x 2
    delete hidden(new Counted[count]);                              // EXPECT: mismatched-free memory x 2
    void *grown = std::realloc(hidden(new char[count]), 2 * count); // EXPECT: mismatched-free memory x 2
    std::free(grown);
}
// NOLINTEND(clang-analyzer-unix.MismatchedDeallocator)

void match(size_t count)
{
    delete hidden(new int);
    delete[] hidden(new int[count]);
    delete hidden(new (std::nothrow) Wide);
    delete[] hidden(new (std::nothrow) Wide[count]);
    delete[] hidden(new Counted[count]);
    delete hidden<int>(nullptr);
    std::free(hidden(std::malloc(count)));
    try {
        delete[] hidden(new char[count << 40]);
    } catch (const std::bad_alloc &) {
        std::free(hidden(std::malloc(count)));
    }
    std::vector<std::string> texts(count, std::string(40, 'x'));
    hidden(texts.data());
}

}

int main()
{
    for (const size_t count : {3, 30000}) {
        mismatch(count);
        match(count);
    }
    std::puts("done");
}
