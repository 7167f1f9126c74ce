"""haft for Spack 1. Copy this file to packages/haft/ in a repository of yours, and set `git`."""
from spack_repo.builtin.build_systems.meson import MesonPackage

from spack.package import depends_on, license, requires, variant, version


class Haft(MesonPackage):
    """Names the line behind each leak, crash or misuse in an MPI job, and says where its memory
    went. One build serves every MPI, so it depends on none."""

    homepage = "https://example.org/haft"
    git = "https://example.org/haft.git"

    license("BSD-3-Clause")
    version("main", branch="main")

    variant("top", default=True, description="The live view of haft top")
    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("meson@1:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("uthash", type="build")
    depends_on("xxhash", type="build")
    depends_on("elfutils")
    depends_on("expat")
    depends_on("jansson@2.11:")
    depends_on("libiberty+pic")
    depends_on("zlib-api")
    depends_on("ncurses", when="+top")

    def meson_args(self):
        top = "enabled" if self.spec.satisfies("+top") else "disabled"
        return ["--auto-features=disabled", "-Dcommand=enabled", "-Dauditor=enabled",
                "-Dmpit=enabled", f"-Dtop={top}"]
