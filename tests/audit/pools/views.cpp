// Two views from one line, and a third from another.
#ifdef STAND_IN
#include "Kokkos_Stand_In.hpp"
#else
#include <Kokkos_Core.hpp>
#endif

#include <string>

using view = Kokkos::View<double *>;

static view make(const char *label, size_t length)
{
    return view(std::string(label), length); /* make */
}

int main(int argc, char **argv)
{
    Kokkos::initialize(argc, argv);
    {
        const view mesh = make("mesh", 4000000), halo = make("halo", 100000);
        const view field("<b>field</b>", 1000000); /* field */
    }
    Kokkos::finalize();
}
