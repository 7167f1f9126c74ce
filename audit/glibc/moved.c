/* The functions that the auditor must ask for by name alone, with no symbol version.
 *
 * glibc 2.32 and 2.34 moved them from libdl and libpthread into libc, and gave them new versions
 * there, which an older loader refuses. The linker sees this file before libc, as stubs named like
 * those two libraries. It then records no version, and the need for both libraries, which every
 * glibc still has. The stubs are neither installed nor ever loaded.
 *
 * A name that is not used costs nothing. List none whose versions behave differently, such as
 * pthread_cond_wait: a reference without a version gets the oldest. */
#define UNVERSIONED(name) \
    void name(void);      \
    void name(void)       \
    {                     \
    }

UNVERSIONED(dladdr)
UNVERSIONED(dladdr1)
UNVERSIONED(dlclose)
UNVERSIONED(dlerror)
UNVERSIONED(dlinfo)
UNVERSIONED(dlopen)
UNVERSIONED(dlsym)
UNVERSIONED(dlvsym)
UNVERSIONED(pthread_attr_getguardsize)
UNVERSIONED(pthread_attr_getstack)
UNVERSIONED(pthread_attr_getstacksize)
UNVERSIONED(pthread_create)
UNVERSIONED(pthread_getattr_np)
UNVERSIONED(pthread_getcpuclockid)
UNVERSIONED(pthread_getspecific)
UNVERSIONED(pthread_join)
UNVERSIONED(pthread_key_create)
UNVERSIONED(pthread_key_delete)
UNVERSIONED(pthread_mutex_trylock)
UNVERSIONED(pthread_once)
UNVERSIONED(pthread_setspecific)
UNVERSIONED(pthread_sigmask)

/* New in 2.35. finding/site/loader.c refers to it weakly, and does without. */
UNVERSIONED(_dl_find_object) /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
