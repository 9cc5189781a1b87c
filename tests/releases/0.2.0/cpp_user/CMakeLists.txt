cmake_minimum_required(VERSION 3.25)
project(cpp_user LANGUAGES CXX)
find_package(voxops 0.2 REQUIRED)

add_executable(cpp_user cpp_user.cpp ../impls.cpp)
target_link_libraries(cpp_user PRIVATE voxops::voxops)
# As one batch, the two files read torch's headers once.
set_target_properties(cpp_user PROPERTIES UNITY_BUILD ON)
