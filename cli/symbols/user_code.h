/* Which frames of a stack are the user's. */
#ifndef HAFT_CLI_SYMBOLS_USER_CODE_H
#define HAFT_CLI_SYMBOLS_USER_CODE_H

#include "cli/symbols/source.h"

/* The index of the first frame outside MPI, its bindings, haft and the languages' runtimes, headers
 * included; 0 if there is none. */
size_t users_frame(frame_span frames);

/* How many frames come before the first that is surely the user's. */
size_t frames_before_users(frame_span frames);

/* The frames from number @p first_caller on, without those that only started main or a thread. */
frame_span shown_callers(frame_span frames, size_t first_caller);

#endif
