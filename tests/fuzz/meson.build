# Built by tests/fuzz/run, which sets up a tree with clang and the sanitizers.
if have_command and cc.get_id() == 'clang'
  executable('fuzz_readers', 'fuzz_readers.c', 'readers.c', dependencies: command_dep,
             link_args: '-fsanitize=fuzzer', build_by_default: false)
  executable('fuzz_log', 'fuzz_log.c', dependencies: command_dep,
             link_args: '-fsanitize=fuzzer', build_by_default: false)
endif
if cc.get_id() == 'clang'
  executable('fuzz_options', 'fuzz_options.c', dependencies: haft_internal_dep,
             link_args: '-fsanitize=fuzzer', build_by_default: false)
endif
