# shellcheck shell=bash disable=SC2034
# The Debian packages that each job needs, and the one function that installs them. Sourced, from
# the project's root.

core_packages=(gcc libc6-dev meson ninja-build pkgconf libjemalloc-dev uthash-dev libxxhash-dev valgrind)
command_packages=(libdw-dev libjansson-dev libexpat1-dev zlib1g-dev libncurses-dev)
mpich_packages=(mpich libmpich-dev)
openmpi_packages=(openmpi-bin libopenmpi-dev)

demo_packages=("${core_packages[@]}" "${command_packages[@]}" "${mpich_packages[@]}")
mpich_source_packages=("${demo_packages[@]}" dpkg-dev make perl g++ gfortran libucx-dev libhwloc-dev)
test_packages=(
    "${demo_packages[@]}" "${openmpi_packages[@]}"
    libcriterion-dev
    g++ gfortran python3-mpi4py scalapack-mpi-test
    tmux golang-go gdb time iproute2
)
bench_packages=(
    "${demo_packages[@]}" "${openmpi_packages[@]}"
    libmimalloc-dev libtcmalloc-minimal4 time scalapack-mpi-test g++
)
# Large, and not needed in CI: a peer of --heap, and real programs.
application_packages=(heaptrack lammps python3-numpy)
ci_packages=(
    "${test_packages[@]}" "${bench_packages[@]}"
    clang libclang-rt-dev clang-format clang-tidy shellcheck flake8 mypy
    chromium
    abigail-tools cmake git xz-utils
)

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need PACKAGE...: installs those that are missing, and says which.
need() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian, so nothing is installed. Debian's names for what is needed: $*" >&2
        return
    fi
    local installed missing
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
    mapfile -t missing < <(printf '%s\n' "$@" | sort -u | grep -vxF "$installed")
    ((${#missing[@]} > 0)) || return 0

    echo "Installing Debian packages: ${missing[*]}" >&2
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    # A source that cannot be reached need not be one that has these packages.
    as_root "${apt[@]}" update >&2 || true
    if ! as_root "${apt[@]}" install --no-install-recommends "${missing[@]}" >/dev/null; then
        echo "That failed. As root, run: apt-get install ${missing[*]}" >&2
        return 1
    fi
    # Meson remembers what it did not find.
    rm -f build/build.ninja
}
