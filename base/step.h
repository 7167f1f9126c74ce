/* Named steps of the delicate protocols. A test build pauses a thread at one of them, to run
 * another thread against it in a known order; in every other build they are nothing. */
#ifndef HAFT_BASE_STEP_H
#define HAFT_BASE_STEP_H

#ifdef HAFT_TEST_STEPS
void haft_test_step(const char *name);
#define HAFT_STEP(name) haft_test_step(name)
#define HAFT_STEP_INLINE(name) haft_test_step(name)
#else
#define HAFT_STEP(name) (void)0
#endif

#endif
