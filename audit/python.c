/* Asks the running interpreter for its line. Only functions of Python's stable ABI are used, found
 * by name, so haft needs no Python to build and works with any version from 3.9 on. */
#include "audit/python.h"

#include "finding/site/name.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/types.h>

static struct {
    int (*Py_IsInitialized)(void);
    void *(*PyGILState_GetThisThreadState)(void);
    int (*PyGILState_Ensure)(void);
    void (*PyGILState_Release)(int state);
    void (*PyErr_Fetch)(void **type, void **value, void **traceback);
    void (*PyErr_Restore)(void *type, void *value, void *traceback);
    void *(*PyEval_GetFrame)(void);
    int (*PyFrame_GetLineNumber)(void *frame);
    void *(*PyFrame_GetCode)(void *frame);
    void *(*PyObject_GetAttrString)(void *object, const char *name);
    void *(*PyUnicode_EncodeFSDefault)(void *text);
    char *(*PyBytes_AsString)(void *bytes);
    void (*Py_DecRef)(void *object);
    bool complete;
} python;

static void find_interpreter(void)
{
#define FIND(name) ((python.name = (__typeof__(python.name))dlsym(RTLD_DEFAULT, #name)) != NULL)
    python.complete = FIND(Py_IsInitialized) && FIND(PyGILState_GetThisThreadState) &&
                      FIND(PyGILState_Ensure) && FIND(PyGILState_Release) && FIND(PyErr_Fetch) &&
                      FIND(PyErr_Restore) && FIND(PyEval_GetFrame) && FIND(PyFrame_GetLineNumber) &&
                      FIND(PyFrame_GetCode) && FIND(PyObject_GetAttrString) &&
                      FIND(PyUnicode_EncodeFSDefault) && FIND(PyBytes_AsString) && FIND(Py_DecRef);
}

static const char *text_of(void *code, const char *attribute)
{
    void *text = python.PyObject_GetAttrString(code, attribute);
    void *bytes = text ? python.PyUnicode_EncodeFSDefault(text) : NULL;
    const char *kept = bytes ? haft_name_keep(python.PyBytes_AsString(bytes)) : NULL;
    python.Py_DecRef(bytes);
    python.Py_DecRef(text);
    return kept;
}

static bool read_frame(haft_call *call)
{
    void *frame = python.PyEval_GetFrame();
    if (!frame)
        return false;
    void *code = python.PyFrame_GetCode(frame);
    const char *file = text_of(code, "co_filename");
    const char *function = file ? text_of(code, "co_name") : NULL;
    python.Py_DecRef(code);
    if (!function)
        return false;
    call->file = file;
    call->function = function;
    call->line = python.PyFrame_GetLineNumber(frame);
    return true;
}

bool audit_python_line(haft_call *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_interpreter);
    if (!python.complete || !python.Py_IsInitialized() || !python.PyGILState_GetThisThreadState())
        return false;

    /* mpi4py lets go of the lock around most calls, and frees objects while exceptions unwind. */
    int state = python.PyGILState_Ensure();
    void *type, *value, *traceback;
    python.PyErr_Fetch(&type, &value, &traceback);
    bool known = read_frame(call);
    python.PyErr_Restore(type, value, traceback);
    python.PyGILState_Release(state);
    return known;
}
