add_executable(benchmark_dispatch dispatch.cpp)
voxops_configure_target(benchmark_dispatch)
target_link_libraries(benchmark_dispatch PRIVATE voxops::voxops)
set_target_properties(benchmark_dispatch PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  add_test(NAME dispatch_takes_under_100_ns COMMAND benchmark_dispatch)
endif()
