# The library is the ordinary build; only the program is compiled for a sanitizer.
if get_option('b_sanitize') == 'none'
  tools = {}
  if have_valgrind and find_program('valgrind', required: false).found()
    tools += {'Memcheck': []}
  endif
  foreach tool, flag : {'AddressSanitizer': '-fsanitize=address', 'LeakSanitizer': '-fsanitize=leak'}
    if cc.links('int main(void) { return 0; }', args: flag, name: flag)
      tools += {tool: [flag]}
    endif
  endforeach

  test_tools = find_program('test_tools.py')
  foreach tool, flags : tools
    cases = executable('cases-' + tool, 'cases.c', c_args: ['-g', flags], link_args: flags,
                       dependencies: [haft_dep, threads], override_options: 'optimization=0')
    test(tool, test_tools, args: [cases, tool], suite: 'valgrind', timeout: 600)
  endforeach
endif
