cmake_minimum_required(VERSION 3.25)
project(voxops_vendor LANGUAGES CXX)
find_package(voxops 0.2 REQUIRED)

voxops_add_backend(vendor ANY_DEVICE SOURCES kernels.cpp)
# As one batch with the module's entry point, the kernels read torch's headers once.
set_target_properties(voxops_backend_vendor PROPERTIES UNITY_BUILD ON)
