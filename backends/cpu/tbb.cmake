# Provides TBB::tbb: the system's, else that of Intel's tbb-devel wheel, else a pinned download.
find_package(TBB 2021 CONFIG QUIET COMPONENTS tbb)

if(NOT TBB_FOUND AND Python_EXECUTABLE)
  # The wheel installs outside site-packages, and only its record says where.
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "from importlib.metadata import files; print(next(
f.locate().resolve().parent for f in files('tbb-devel') if f.name == 'TBBConfig.cmake'))"
    OUTPUT_VARIABLE wheel_dir OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(TBB 2021 CONFIG QUIET COMPONENTS tbb HINTS "${wheel_dir}")
endif()

if(TBB_FOUND)
  message(STATUS "voxops: oneTBB ${TBB_VERSION} in ${TBB_DIR}")
else()
  message(STATUS "voxops: no oneTBB is installed, so it is downloaded")
  include(FetchContent)
  set(TBB_TEST OFF CACHE BOOL "")
  set(TBB_STRICT OFF CACHE BOOL "")
  set(TBB_INSTALL OFF CACHE BOOL "")
  set(TBBMALLOC_BUILD OFF CACHE BOOL "")
  FetchContent_Declare(tbb SYSTEM
    URL https://github.com/uxlfoundation/oneTBB/archive/refs/tags/v2022.3.0.tar.gz
    URL_HASH SHA256=01598a46c1162c27253a0de0236f520fd8ee8166e9ebb84a4243574f88e6e50a)
  FetchContent_MakeAvailable(tbb)
endif()

# The library ships beside voxops, under the name that the module asks for.
install(FILES "$<TARGET_FILE:TBB::tbb>" DESTINATION lib RENAME libtbb.so.12)
