cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_package(haft 99 QUIET)
if(haft_FOUND)
  message(FATAL_ERROR "haft ${haft_VERSION} passed for version 99")
endif()
find_package(haft 0.1 REQUIRED)

foreach(way haft static jemalloc)
  add_executable(with_${way} main.c)
  target_link_libraries(with_${way} haft::${way})
endforeach()

find_package(PkgConfig REQUIRED)
pkg_check_modules(mpich REQUIRED IMPORTED_TARGET mpich)
add_executable(tool tool.c)
target_link_libraries(tool haft::mpit haft::mpir PkgConfig::mpich)
