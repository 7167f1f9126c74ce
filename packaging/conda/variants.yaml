# A feedstock gets these from conda-forge's own pinning. haft needs glibc 2.28.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
