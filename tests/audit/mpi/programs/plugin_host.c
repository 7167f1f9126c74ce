/* Loads, calls and unloads each plugin that it is given. */
#include <dlfcn.h>

#ifndef MODE
#define MODE RTLD_NOW
#endif

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], MODE | RTLD_LOCAL);
        if (!library)
            return 3;
        ((void (*)(int))dlsym(library, "plugin"))(i == argc - 1);
        dlclose(library);
    }
    return 0;
}
