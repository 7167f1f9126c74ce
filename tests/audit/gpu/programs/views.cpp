// Kokkos's views on a device. The last one makes the peak, and with an argument one is never freed.
#include "../../pools/Kokkos_Stand_In.hpp"

extern "C" int cudaMalloc(double **start, size_t bytes);
extern "C" int cudaFree(void *start);

namespace Kokkos {
struct CudaSpace {
    static double *allocate(size_t length)
    {
        double *data;
        cudaMalloc(&data, length * sizeof *data);
        return data;
    }
    static void deallocate(double *data) { cudaFree(data); }
};
}

using DeviceView = Kokkos::View<double *, Kokkos::CudaSpace>;

int main(int argc, char **argv)
{
    Kokkos::initialize(argc, argv);
    {
        DeviceView early("early", 9000000);
    }
    double *plain = Kokkos::CudaSpace::allocate(4000000);
    DeviceView mesh("mesh", 5000000); // LINE: mesh
    const DeviceView *const flux = new DeviceView("flux", 3000000);
    if (argc == 1)
        delete flux;
    cudaFree(plain);
}
