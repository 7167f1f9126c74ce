# shellcheck shell=bash
# Gets MPICH's source and builds it, stock or on haft. Sourced by mpich/run.
#
#   $cache/mpich-VERSION         Debian's source, never changed
#   $cache/hydra                 the launcher, which every build shares
#   $cache/stock, stock-traced   the peers
#   $cache/on-haft               the edited source and its objects, shared by all checkouts
#   $cache/checkouts/ID/prefix   a copy of that installation, with this checkout's libraries
#
# libmpich links haft and the adapter dynamically, so MPICH is compiled again only when a header
# that it inlines changes. Every function writes progress to standard error alone.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/haft/mpich
version=4.0.2
pristine=$cache/mpich-$version
shared=$cache/on-haft
checkout=$cache/checkouts/$(printf %s "$root" | sha256sum | cut -c1-12)

# Debian's device, bindings and library names, with two differences that a program cannot see.
# Debian's datatype engine, yaksa, is 100 MB of generated code, which would double the build. And
# Debian locks all of MPI at once, where this has a lock for each virtual channel (VCI).
configure_flags=(--with-device=ch4:ucx --with-ucx=/usr --with-hwloc=/usr --enable-fortran=all
    --with-datatype-engine=dataloop --with-pm=none --with-pmi=simple --disable-static
    --disable-dependency-tracking --enable-fast=O2 --enable-thread-cs=per-vci MPILIBNAME=mpich
    FFLAGS=-fallow-argument-mismatch FCFLAGS=-fallow-argument-mismatch)

# Ranks reach each other through shared memory, and their launcher on loopback.
export UCX_TLS=sm,self UCX_NET_DEVICES=lo HWLOC_COMPONENTS=-gl,-opencl
export HYDRA_LAUNCHER=fork HYDRA_IFACE=lo

say() { printf 'mpich: %s\n' "$*" >&2; }
die() { say "$@"; exit 2; }
digest() { sha256sum | cut -d' ' -f1; }
stamp_is() { [[ -f $1 && $(<"$1") == "$2" ]]; }

# logged LOG COMMAND...: runs a step quietly, and shows the end of its log if it fails.
logged() {
    local log=$1
    shift
    "$@" >>"$log" 2>&1 </dev/null || {
        tail -n 25 "$log" >&2
        die "'$*' failed; the whole log is $log"
    }
}

# locked FOLDER COMMAND...: runs a step in FOLDER, one process at a time.
locked() {
    local folder=$1
    shift
    [[ $cache != *[!A-Za-z0-9_./+@-]* ]] ||
        die "MPICH cannot be built in '$cache'; set XDG_CACHE_HOME to a path of plain characters"
    mkdir -p "$folder"
    (
        flock -n 9 || { say "waiting for another run in $folder" && flock 9; }
        cd "$folder" || exit
        "$@" 9>&-
    ) 9>"$folder.lock"
}

# Uses lists of its own, so that it needs neither root nor a deb-src line in the system's.
download() {
    [[ ! -d $pristine ]] || return 0
    say "fetching Debian's source of MPICH"
    rm -rf ./*
    mkdir -p parts lists/partial cache
    local file
    : >sources.list
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
        [[ -f $file ]] || continue
        sed -e 's/^deb[[:space:]]/deb-src /' -e 's/^Types:.*/Types: deb-src/' "$file" \
            >"parts/${file##*/}"
    done
    local apt=(apt-get -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Cache="$PWD/cache"
        -o Dir::Etc::SourceParts="$PWD/parts" -o Dir::State::Lists="$PWD/lists")
    logged "$PWD/log" "${apt[@]}" update
    logged "$PWD/log" "${apt[@]}" source mpich
    [[ -d mpich-$version ]] ||
        die "the adapter is for MPICH $version, as in Debian 12, but apt gave $(echo mpich-*/)"
    mv "mpich-$version" "$pristine"
}

# build_unchanged SOURCE FLAG...: installs into ./prefix, unless that was done with these flags.
build_unchanged() {
    ! stamp_is built "${*:2}" || return 0
    local log=$PWD.log prefix=$PWD/prefix
    say "building ${PWD##*/}, once; this takes some minutes"
    rm -rf built build prefix tests "$log"
    mkdir build
    cd build || exit
    logged "$log" "../../mpich-$version/$1/configure" --prefix="$prefix" "${@:2}"
    logged "$log" make -j"$(nproc)"
    logged "$log" make install
    echo "${*:2}" >../built
}

# Hydra is built apart and unchanged: it inherits the ranks' HAFT_ settings, and must not act on them.
add_hydra() {
    locked "$cache/hydra" build_unchanged src/pm/hydra --with-hwloc=/usr --disable-dependency-tracking
    cp -au "$cache"/hydra/prefix/bin/* "$1/bin"
}

# need_stock NAME [FLAG...]: leaves an unchanged MPICH in $cache/NAME/prefix.
need_stock() {
    locked "$cache/download" download
    locked "$cache/$1" build_unchanged . "${configure_flags[@]}" "${@:2}"
    add_hydra "$cache/$1/prefix"
}

# --enable-g=mem sends every allocation to the MPL_tr* interface; whether haft traces is decided
# at run time.
configure_shared() {
    local flags=("${configure_flags[@]}" --prefix="$shared/prefix" --enable-g=mem
        --disable-maintainer-mode MPICHLIB_CFLAGS='-g1 -fmacro-prefix-map=../source/=')
    ! stamp_is configured "${flags[*]}" || return 0
    say "configuring MPICH, once; this takes a minute or two"
    rm -rf configured edited compiled source build prefix "$shared.log"
    cp -al "$pristine" source # mpich/apply replaces files, and never writes through these links
    mkdir build
    logged "$shared.log" env -C build ../source/configure "${flags[@]}"
    echo "${flags[*]}" >configured
}

# All that MPICH's objects are compiled from, without comments and layout.
compiled_from() {
    cat "$root/mpich/apply" "$root"/include/haft/{base,finding,trmem*,handlemem*}.h \
        "$root"/mpich/adapter.h "$root"/mpich/glue/*.h |
        sed -e '/^ *# /d' -e '/^#!/d' | cc -x c -w -fpreprocessed -dD -E -P - | tr -s ' \n' ' ' | digest
}

compile_shared() {
    ! stamp_is compiled "$1" || return 0
    say "compiling MPICH on haft; this takes some minutes"
    rm -rf compiled prefix
    if ! stamp_is edited "$1"; then # else an interrupted build goes on
        rm -f edited
        "$root/mpich/apply" "$pristine" source
        find build/src -name '*.lo' -delete
        echo "$1" >edited
    fi
    # libhaft and the adapter are found beside libmpich, wherever that is copied. In a library that
    # cannot be unloaded, haft knows a site by the addresses of its strings, without reading them.
    mkdir -p prefix/lib
    copy_libraries prefix/lib
    local make=(make -C build -j"$(nproc)" "LIBS=-L$shared/prefix/lib -lhaft-mpich -lhaft"
        "LDFLAGS=-Wl,-z,nodelete -Wl,-rpath,'\$\$ORIGIN' -Wl,-rpath-link,$shared/prefix/lib")
    logged "$shared.log" "${make[@]}"
    logged "$shared.log" "${make[@]}" install
    add_hydra "$PWD/prefix"
    rm prefix/lib/*.la prefix/bin/{mpichversion,mpivars}
    echo "$1" >compiled
}

# Renames, so that a job that is running keeps the old library.
copy_libraries() {
    local library
    for library in libhaft.so libhaft.so.2 mpich/libhaft-mpich.so; do
        local from=$root/build/$library to=$1/${library##*/}
        [[ -f $from ]] || die "$from is missing; './run mpich' builds it"
        if [[ $library == libhaft.so ]]; then
            ln -sfn libhaft.so.2 "$to"
        elif ! cmp -s "$from" "$to"; then
            cp "$from" "$to.new"
            mv "$to.new" "$to"
        fi
    done
}

copy_shared() {
    configure_shared
    compile_shared "$1"
    rm -rf "$checkout/prefix"
    cp -a prefix "$checkout/prefix"
    sed -i "s|$shared/prefix|$checkout/prefix|g" "$checkout"/prefix/{bin/mpi{cc,cxx,fort},lib/pkgconfig/*.pc}
}

update_checkout() {
    local key
    key=$(compiled_from)
    if ! stamp_is copied "$key" || [[ ! -d prefix ]]; then
        rm -f copied
        locked "$cache/download" download
        locked "$shared" copy_shared "$key"
        echo "$root" >checkout
        echo "$key" >copied
    fi
    copy_libraries prefix/lib
}

# Leaves an MPICH on this checkout's haft in $checkout/prefix.
need_on_haft() {
    locked "$checkout" update_checkout
}
