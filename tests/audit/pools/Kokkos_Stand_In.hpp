// As much of Kokkos as haft sees when it is linked statically, which Debian's cannot be.
#include <cstdint>
#include <stdexcept>
#include <string>

struct Kokkos_Profiling_SpaceHandle {
    char name[64];
};

namespace Kokkos {
using callback = void (*)(Kokkos_Profiling_SpaceHandle, const char *, const void *, uint64_t);
static callback allocated, freed;

namespace Tools::Experimental {
void set_allocate_data_callback(callback given) { allocated = given; }
void set_deallocate_data_callback(callback given) { freed = given; }
}

inline void initialize(int count, char **)
try {
    if (count < 1)
        throw std::invalid_argument("no arguments");
} catch (...) {
}

inline void finalize() {}

struct HostSpace {
    static double *allocate(size_t length) { return new double[length](); }
    static void deallocate(double *data) { delete[] data; }
};

template <class, class Space = HostSpace> struct View {
    double *data;
    View(const std::string &label, size_t length) : data(Space::allocate(length))
    {
        if (allocated)
            allocated({"Host"}, label.c_str(), data, length * sizeof *data);
    }
    ~View()
    {
        if (freed)
            freed({"Host"}, "", data, 0);
        Space::deallocate(data);
    }
};
}
