# haft for conda-forge. In a feedstock, replace the path by the URL and digest of a release.
context:
  version: "0.1.0"
  mirror: ${{ env.get("DEBIAN_MIRROR", default="https://deb.debian.org/debian") }}

package:
  name: haft
  version: ${{ version }}

# uthash and libiberty are only needed to build, and come from their sources.
source:
  - path: ../..
    target_directory: haft
  - url: ${{ mirror }}/pool/main/u/uthash/uthash_2.3.0.orig.tar.gz
    sha256: e10382ab75518bad8319eb922ad04f907cb20cccb451a3aa980c9d005e661acc
    target_directory: uthash
  - url: ${{ mirror }}/pool/main/libi/libiberty/libiberty_20230104.orig.tar.xz
    sha256: f0c873589b983a2e82287d1beea3b230959803121ede290154d44008984013ef
    target_directory: iberty

build:
  number: 0
  skip: not linux
  script:
    - (cd iberty/libiberty && ./configure --enable-shared && make -j"$CPU_COUNT")
    - export CFLAGS="$CFLAGS -isystem $PWD/uthash/src -idirafter $PWD/iberty/include"
    - export LDFLAGS="$LDFLAGS -L$PWD/iberty/libiberty/pic"
    - meson setup build haft --prefix "$PREFIX" --libdir lib --auto-features=disabled
      -Dcommand=enabled -Dtop=enabled -Dauditor=enabled -Dmpit=enabled
    - meson install -C build

requirements:
  build: ["${{ compiler('c') }}", "${{ stdlib('c') }}", make, meson, ninja, pkg-config]
  # libdw.pc asks for the last three.
  host: [elfutils, expat, jansson, ncurses, xxhash, zlib, bzip2, liblzma-devel, zstd]
  ignore_run_exports:
    from_package: [xxhash, bzip2, liblzma-devel, zstd]

tests:
  - script:
      - haft record --out out -- awk 'BEGIN { print 1 }'
      - haft --version

about:
  summary: Memory checker and recorder for MPI jobs
  description: |
    haft names the line behind each leak, crash or misuse in a job, and says where its memory went.
    Programs need no rebuild. One build serves every MPI, so it depends on none.
  license: BSD-3-Clause AND BSD-1-Clause AND LGPL-2.1-or-later
  license_file: [haft/LICENSE, uthash/LICENSE, iberty/libiberty/COPYING.LIB]
