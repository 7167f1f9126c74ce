// Leaks and misuse, all survived. Blocks of LARGE bytes are traced with sampling too.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

enum { LARGE = 60000 };
static void *volatile sink;

struct Node {
    std::vector<char> *payload;
};

static void lose_in_a_thread()
{
    sink = std::malloc(LARGE); // EXPECT: leak memory x 1
    sink = nullptr;
}

static void misuse(size_t size)
{
    char *volatile block = static_cast<char *>(std::malloc(size)); // EXPECT: overrun memory x 2
    static_cast<volatile char *>(block)[size] = 0;
    std::free(block);
    block = static_cast<char *>(std::malloc(size)); // EXPECT: write-after-free memory x 2
    std::free(block + 16); // EXPECT: interior-free memory x 2
    std::free(block);
    std::free(block); // EXPECT: double-free memory x 2
    static_cast<volatile char *>(block)[3] = 1;
}

int main()
{
    sink = new Node{new std::vector<char>(LARGE)}; // EXPECT: leak memory x 1
    sink = strdup("lost"); // EXPECT: leak memory x 1
    sink = nullptr;
    std::thread(lose_in_a_thread).join();
    if (!fork()) {
        sink = std::malloc(10); // EXPECT: leak memory x 1
        sink = nullptr;
        std::exit(0);
    }
    wait(nullptr);
    misuse(40);
    misuse(LARGE);
    static char plain[32];
    sink = plain;
    std::free(sink); // EXPECT: foreign-free memory x 1
    sink = reinterpret_cast<void *>(0x12340);
    sink = std::realloc(sink, 10); // EXPECT: foreign-free memory x 1
    std::puts("survived");
}
