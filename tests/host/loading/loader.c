/* Usage: loader reload PLUGIN TIMES | loader pair PLUGIN PLUGIN
 * A host that is not linked with haft, and has a thread that is older than any plugin and outlives
 * them all. After reloading it prints by how many pages its address space grew. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static sem_t go, done;
static void *working_for;

static void must(int succeeded, const char *what)
{
    if (!succeeded) {
        printf("%s failed\n", what);
        exit(1);
    }
}

static void call(void *plugin, const char *name)
{
    int (*const function)(void) = (int (*)(void))dlsym(plugin, name);
    must(function && function() == 0, name);
}

static void *serve(void *argument)
{
    for (sem_wait(&go); working_for; sem_wait(&go)) {
        call(working_for, "plugin_work");
        sem_post(&done);
    }
    return argument;
}

static void work_on_both_threads(void *plugin)
{
    working_for = plugin;
    sem_post(&go);
    call(plugin, "plugin_work");
    sem_wait(&done);
}

static void *load(const char *path)
{
    void *const plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    must(plugin != NULL, plugin ? path : dlerror());
    call(plugin, "plugin_start");
    work_on_both_threads(plugin);
    return plugin;
}

static void unload(void *plugin, const char *path)
{
    call(plugin, "plugin_stop");
    must(dlclose(plugin) == 0 && !dlopen(path, RTLD_NOW | RTLD_NOLOAD), "unloading");
}

static long mapped_pages(void)
{
    char text[128];
    FILE *const file = fopen("/proc/self/statm", "r");
    must(file && fgets(text, sizeof text, file), "reading statm");
    fclose(file);
    return strtol(text, NULL, 10);
}

static void reload(const char *path, long times)
{
    long halfway = 0;
    for (long i = 0; i < times; i++) {
        unload(load(path), path);
        if (i == times / 2)
            halfway = mapped_pages();
    }
    printf("%ld\n", mapped_pages() - halfway);
}

static void pair(const char *first_path, const char *second_path)
{
    void *const first = load(first_path), *const second = load(second_path);
    call(first, "plugin_leak");
    unload(first, first_path);
    fputs("the first is gone\n", stderr);
    work_on_both_threads(second);
    unload(second, second_path);
}

int main(int argc, char **argv)
{
    pthread_t elder;
    sem_init(&go, 0, 0);
    sem_init(&done, 0, 0);
    must(argc == 4 && pthread_create(&elder, NULL, serve, NULL) == 0, "starting");
    if (strcmp(argv[1], "reload") == 0)
        reload(argv[2], strtol(argv[3], NULL, 10));
    else
        pair(argv[2], argv[3]);

    /* Neither a fork nor a thread's end may call into what is gone. */
    int status;
    if (fork() == 0)
        _exit(0);
    must(wait(&status) > 0 && status == 0, "forking");
    working_for = NULL;
    sem_post(&go);
    return pthread_join(elder, NULL);
}
