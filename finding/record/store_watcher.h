/* Lets the haft run that prints this rank's findings print a misuse before the program goes on. */
#ifndef HAFT_FINDING_RECORD_STORE_WATCHER_H
#define HAFT_FINDING_RECORD_STORE_WATCHER_H

/* Its FIFO, if it has one, is named as HAFT_RUN_LIST with this added. */
#define HAFT_WATCHER_SUFFIX ".fifo"

/* Returns at once if there is no such haft run. Changes errno. */
void haft_store_await_watcher(void);

#endif
