# shellcheck shell=bash disable=SC2034
# The Debian packages that each job needs, and the one function that installs them. Sourced, from
# the project's root.

core_packages=(gcc libc6-dev meson ninja-build pkgconf libjemalloc-dev uthash-dev libxxhash-dev valgrind)
command_packages=(libdw-dev libiberty-dev libjansson-dev libexpat1-dev zlib1g-dev libncurses-dev)
mpich_packages=(mpich libmpich-dev)
openmpi_packages=(openmpi-bin libopenmpi-dev)

demo_packages=("${core_packages[@]}" "${command_packages[@]}" "${mpich_packages[@]}")
mpich_source_packages=("${demo_packages[@]}" dpkg-dev make perl g++ gfortran libucx-dev libhwloc-dev)
test_packages=(
    "${demo_packages[@]}" "${openmpi_packages[@]}"
    libcriterion-dev libmimalloc-dev libtcmalloc-minimal4
    g++ gfortran python3-mpi4py scalapack-mpi-test
    tmux golang-go gdb time iproute2
)
bench_packages=(
    "${demo_packages[@]}" "${openmpi_packages[@]}"
    libmimalloc-dev libtcmalloc-minimal4 time scalapack-mpi-test g++
)
# Large, and not needed in CI: a peer of --heap, and real programs.
application_packages=(heaptrack lammps python3-numpy)
# Real programs whose reports are only tested.
verdict_packages=(gromacs quantum-espresso quantum-espresso-data default-jdk-headless)
ci_packages=(
    "${test_packages[@]}" "${bench_packages[@]}"
    clang libclang-rt-dev clang-format clang-tidy shellcheck flake8 mypy
    chromium python3-pytest
    abigail-tools cmake git xz-utils
)
# Debian testing has dropped these. The tests that use them are skipped there.
droppable_packages=(scalapack-mpi-test)

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# missing_packages PACKAGE...: prints those to install. A renamed package provides its old name.
missing_packages() {
    local present name
    present=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' |
        sed -n 's/^installed //p' | tr ', ' '\n')
    for name in $(printf '%s\n' "$@" | sort -u | grep -vxFf <(grep . <<<"$present")); do
        if [[ " ${droppable_packages[*]} " != *" $name "* ]] || apt-cache show "$name" &>/dev/null; then
            echo "$name"
        fi
    done
}

# need PACKAGE...: installs those that are missing, and says which.
need() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian, so nothing is installed. Debian's names for what is needed: $*" >&2
        return
    fi
    [[ -n $(missing_packages "$@") ]] || return 0

    local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    # A source that cannot be reached need not be one that has these packages.
    as_root "${apt[@]}" update >&2 || true
    mapfile -t missing < <(missing_packages "$@")
    echo "Installing Debian packages: ${missing[*]}" >&2
    if ! as_root "${apt[@]}" install --no-install-recommends "${missing[@]}" >/dev/null; then
        echo "That failed. As root, run: apt-get install ${missing[*]}" >&2
        return 1
    fi
    # Meson remembers what it did not find.
    rm -f build/build.ninja
}

# Prints the address of the Debian mirror that this machine's apt uses.
debian_mirror() {
    # shellcheck disable=SC2016 # apt fills it in
    local ask=(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian')
    [[ -n $("${ask[@]}") ]] || as_root apt-get -qq update >&2
    "${ask[@]}" | sed -n '1{s,/*$,,;p}' | grep . || {
        echo "This needs a Debian mirror among apt's sources." >&2
        return 1
    }
}

# unpack_packages DIR SUITE ARCHITECTURE PACKAGE...: unpacks these and all that they depend on in
# DIR, once. Nothing is installed, so they may be of any release and processor.
unpack_packages() {
    local root=$1 stamp=$1/haft-packages work=$1/apt mirror file
    [[ ! -f $stamp || $(<"$stamp") != "${*:2}" ]] || return 0
    mirror=$(debian_mirror)
    echo "Unpacking from Debian $2 for $3: ${*:4}" >&2
    rm -rf "$root"
    mkdir -p "$work"/{lists,archives}/partial
    echo "deb $mirror $2 main" >"$work/sources.list"
    local apt=(apt-get -qq -o Dir::State="$work" -o Dir::State::status=/dev/null
        -o Dir::Cache="$work" -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
        -o APT::Architecture="$3" -o APT::Architectures="$3" -o Debug::NoLocking=true)
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends "${@:4}"
    for file in "$work"/archives/*.deb; do
        dpkg-deb --extract "$file" "$root"
    done
    rm -r "$work"
    find "$root" -lname '/*' | while read -r file; do
        ln -sfn "$root$(readlink "$file")" "$file"
    done
    echo "${*:2}" >"$stamp"
}
