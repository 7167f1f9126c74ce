// Passes objects between a program and a library, of which either may have operators of its own.
// LIBRARY builds the library. REPLACES and the like give a module such operators.
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>

// NOLINTBEGIN(misc-new-delete-overloads,cert-dcl54-cpp): some builds replace only one of a pair
#if defined(REPLACES_NEW) || defined(REPLACES_BOTH)
LINKAGE void *operator new(size_t size)
{
    return std::malloc(size);
}
#endif

#if defined(REPLACES_DELETE) || defined(REPLACES_BOTH)
LINKAGE void operator delete(void *block) noexcept
{
    std::free(block);
}

LINKAGE void operator delete(void *block, size_t) noexcept
{
    std::free(block);
}
#endif

#ifdef REPLACES_ARRAY_NEW
void *operator new[](size_t size)
{
    return operator new(size);
}
#endif
// NOLINTEND(misc-new-delete-overloads,cert-dcl54-cpp)

struct Shape {
    virtual ~Shape();
};

int *make_number();
int *make_numbers();
Shape *make_shape();
void drop_number(const int *number);
void drop_numbers(const int *numbers);

#ifdef LIBRARY

Shape::~Shape() = default;

int *make_number()
{
    return new int;
}

int *make_numbers()
{
    return new int[3];
}

Shape *make_shape()
{
    return new Shape;
}

void drop_number(const int *number)
{
    delete number;
}

void drop_numbers(const int *numbers)
{
    delete[] numbers;
}

#else

int main(int argc, char **argv)
{
    delete make_number();
    delete[] make_numbers();
    delete make_shape();
    drop_number(new int);
    drop_numbers(new int[3]);
    Shape *volatile shape = new Shape;
    delete shape;
    std::string text(argv[0]);
    text.append(100, 'x');
    int *volatile number = new int;
    if (argc > 1) // NOLINTNEXTLINE(clang-analyzer-unix.MismatchedDeallocator)
        std::free(number); // EXPECT: mismatched-free memory
    else
        delete number;
    std::puts("done");
}

#endif
