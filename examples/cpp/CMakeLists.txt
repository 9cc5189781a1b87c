cmake_minimum_required(VERSION 3.25)
project(voxel_means LANGUAGES CXX)

find_package(voxops REQUIRED)

add_executable(voxel_means voxel_means.cpp)
target_link_libraries(voxel_means PRIVATE voxops::voxops)
