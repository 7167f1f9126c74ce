audit_sources += [files('exec.c'), notice_sources]
