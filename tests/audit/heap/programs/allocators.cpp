// One leak in a program that has another allocator: libhaft, jemalloc, a sanitizer's, or its own.
#include <cstdio>
#include <cstdlib>
#include <string>
#ifdef LIBHAFT
#include <haft/haft.h>
#endif
#ifdef FURTHER
#include <jemalloc/jemalloc.h>
#endif

#ifdef OWN
alignas(16) static char pool[1 << 20];
static size_t used;
extern "C" void *malloc(size_t size) { return pool + (used += (size + 15) / 16 * 16) - (size + 15) / 16 * 16; }
extern "C" void *calloc(size_t count, size_t size) { return malloc(count * size); }
extern "C" void free(void *) {}
#endif

static void *volatile sink;

int main()
{
    std::puts(std::string(100, 'x').substr(70).c_str());
    sink = new char[60000]; // EXPECT: leak memory x 1
    sink = std::malloc(60000);
#ifdef FURTHER
    dallocx(sink, 0);
#else
    std::free(sink);
#endif
#ifdef LIBHAFT
    haft_init();
    haft_free(haft_malloc(60000, HAFT_MEM_OTHER));
    sink = haft_malloc(10, HAFT_MEM_OTHER);
    haft_free(sink);
    haft_finalize();
#endif
    sink = nullptr;
}
