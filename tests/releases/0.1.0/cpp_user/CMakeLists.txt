cmake_minimum_required(VERSION 3.25)
project(cpp_user LANGUAGES CXX)
find_package(voxops 0.1 REQUIRED)

add_executable(cpp_user cpp_user.cpp ../impls.cpp)
target_link_libraries(cpp_user PRIVATE voxops::voxops)
