test('needs-no-glibc-newer-than-2.28', find_program('needs'), suite: 'audit',
     args: [audit_library, audit_heap_library, memcheck_library])
