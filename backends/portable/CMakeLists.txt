# The required kernels as ATen calls, for any device that torch has.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
voxops_add_backend(portable ANY_DEVICE SOURCES ${sources})
target_include_directories(voxops_backend_portable PRIVATE .)
