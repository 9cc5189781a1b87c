# Provides TBB::tbb. No oneTBB binary is ever copied into the package: Intel's are proprietary.
#
# An installed oneTBB is linked as a shared library: the system's, else that of the tbb-devel wheel.
# Without one, or with VOXOPS_PRIVATE_TBB, the Apache-licensed source is built into the backend.
option(VOXOPS_PRIVATE_TBB "Download oneTBB's source, and build it into the CPU backend" OFF)

set(oldest 2021.6)
if(NOT VOXOPS_PRIVATE_TBB)
  find_package(TBB ${oldest} CONFIG QUIET COMPONENTS tbb)
endif()
if(NOT VOXOPS_PRIVATE_TBB AND NOT TBB_FOUND AND Python_EXECUTABLE)
  # The wheel installs outside site-packages, and only its record says where.
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "from importlib.metadata import files; print(next(
f.locate().resolve().parent for f in files('tbb-devel') if f.name == 'TBBConfig.cmake'))"
    OUTPUT_VARIABLE wheel_dir OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(TBB ${oldest} CONFIG QUIET COMPONENTS tbb HINTS "${wheel_dir}")
endif()

if(TBB_FOUND)
  message(STATUS "voxops: oneTBB ${TBB_VERSION} in ${TBB_DIR}")
  # Where the installed backend looks for the library. A wheel moves to other machines, on which
  # pip puts the `tbb` package into the lib/ that holds python3.N/site-packages/voxops.
  if(SKBUILD)
    set(tbb_rpath "$ORIGIN/../../../../..")
  else()
    get_target_property(library TBB::tbb LOCATION)
    cmake_path(GET library PARENT_PATH tbb_rpath)
  endif()
  return()
endif()

message(STATUS "voxops: oneTBB is downloaded, and built into the CPU backend")
include(FetchContent)
set(BUILD_SHARED_LIBS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
foreach(part TBB_TEST TBB_STRICT TBB_INSTALL TBB_ENABLE_IPO TBBMALLOC_BUILD)
  set(${part} OFF CACHE BOOL "")
endforeach()
FetchContent_Declare(tbb SYSTEM
  URL https://github.com/uxlfoundation/oneTBB/archive/refs/tags/v2022.3.0.tar.gz
  URL_HASH SHA256=01598a46c1162c27253a0de0236f520fd8ee8166e9ebb84a4243574f88e6e50a)
FetchContent_MakeAvailable(tbb)
# Its symbols stay hidden, so that it never meets another oneTBB in the process.
target_link_options(tbb INTERFACE "LINKER:--exclude-libs,ALL")
