cmake_minimum_required(VERSION 3.25)
project(voxops_examples LANGUAGES CXX)

find_package(voxops REQUIRED)

foreach(example voxel_means segment_scan)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE voxops::voxops)
endforeach()
