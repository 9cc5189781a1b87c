cmake_minimum_required(VERSION 3.25)
project(voxops VERSION 0.2.0 LANGUAGES CXX)

option(VOXOPS_BUILD_PYTHON "Build the Python extension" OFF)
option(VOXOPS_BUILD_TESTS "Build the GoogleTest binaries and the C++ benchmarks" OFF)
option(VOXOPS_WERROR "Treat compiler warnings as errors" OFF)
option(VOXOPS_UNITY_BUILD "Compile sources in batches, which reads torch's headers less often" ON)

set(oldest_GNU 11)
set(oldest_Clang 19)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${oldest_${CMAKE_CXX_COMPILER_ID}}")
  message(FATAL_ERROR "voxops needs GCC ${oldest_GNU} or clang ${oldest_Clang}, or a newer one, "
    "got ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}. Set CXX to choose a compiler.")
endif()

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(VoxopsTorch)
include(VoxopsBackend)

if(VOXOPS_BUILD_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
voxops_find_torch()

# Headers are included as "voxops/...", in the tree as when installed.
set(include_dir "${PROJECT_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${include_dir}/voxops")
foreach(layer registry ops)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${layer}" "${include_dir}/voxops/${layer}" SYMBOLIC)
endforeach()

# The core: the registry and the operators, in the one library that owns every device table.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS registry/*.cpp ops/*.cpp)
list(REMOVE_ITEM core_sources "${PROJECT_SOURCE_DIR}/registry/backend_entry.cpp")
add_library(voxops SHARED ${core_sources})
add_library(voxops::voxops ALIAS voxops)
voxops_configure_target(voxops)
set_target_properties(voxops PROPERTIES UNITY_BUILD_BATCH_SIZE 20)
target_compile_features(voxops PUBLIC cxx_std_20)
target_include_directories(voxops PUBLIC
  "$<BUILD_INTERFACE:${include_dir}>" "$<INSTALL_INTERFACE:include>")
target_link_libraries(voxops PUBLIC voxops::torch PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(voxops PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
  INSTALL_RPATH "$ORIGIN/../../torch/lib")
install(TARGETS voxops EXPORT voxops-targets LIBRARY DESTINATION lib)

set(VOXOPS_BACKEND_ENTRY "${PROJECT_SOURCE_DIR}/registry/backend_entry.cpp")
set(VOXOPS_BUNDLED_DIR "${PROJECT_BINARY_DIR}/lib/voxops-backends")
file(GLOB backend_lists CONFIGURE_DEPENDS backends/*/CMakeLists.txt)
foreach(backend_list IN LISTS backend_lists)
  cmake_path(GET backend_list PARENT_PATH backend_dir)
  add_subdirectory("${backend_dir}")
endforeach()
voxops_remove_stale_backends()
include(InstallPackage)

if(VOXOPS_BUILD_PYTHON)
  add_subdirectory(bindings)
endif()
if(VOXOPS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(benchmarks)
endif()
