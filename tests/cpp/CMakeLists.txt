find_package(GTest CONFIG QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  set(INSTALL_GTEST OFF CACHE BOOL "")
  FetchContent_Declare(googletest SYSTEM
    URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz
    URL_HASH SHA256=7b42b4d6ed48810c5362c265a17faebe90dc2373c885e5216439d37927f02926)
  FetchContent_MakeAvailable(googletest)
endif()

function(voxops_add_test name)
  add_executable(${name} ${ARGN})
  voxops_configure_target(${name})
  target_include_directories(${name} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  target_link_libraries(${name} PRIVATE voxops::voxops GTest::gtest)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# The same cases make one binary per backend. A backend may add its own, under its name.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)
add_library(kernel_cases OBJECT ${kernel_sources})
voxops_configure_target(kernel_cases)
target_include_directories(kernel_cases PRIVATE .)
target_link_libraries(kernel_cases PRIVATE voxops::voxops GTest::gtest)

get_property(built GLOBAL PROPERTY VOXOPS_BACKENDS)
get_property(skipped GLOBAL PROPERTY VOXOPS_SKIPPED_BACKENDS)
list(FILTER built EXCLUDE REGEX "_runtime$")  # A bare device has no kernels to test.
foreach(backend IN LISTS built skipped)
  voxops_add_test(test_${backend} backend_main.cpp $<TARGET_OBJECTS:kernel_cases>)
  target_compile_definitions(test_${backend} PRIVATE "VOXOPS_TESTED_BACKEND=\"${backend}\"")
  if(backend IN_LIST built)
    add_dependencies(test_${backend} voxops_backend_${backend})
  endif()
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${backend}/tests.cmake")
    include(${backend}/tests.cmake)
  endif()
endforeach()

add_subdirectory(registry)
