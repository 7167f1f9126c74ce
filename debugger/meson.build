install_data('haft-gdb.py', install_dir: get_option('datadir') / 'haft')
