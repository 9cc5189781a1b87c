# Builds inside voxops' backends/ directory, or on its own against an installed voxops.
cmake_minimum_required(VERSION 3.25)
if(NOT TARGET voxops::voxops)
  project(voxops_BACKEND LANGUAGES CXX)
  find_package(voxops REQUIRED)
endif()

# Look for your SDK here and add it to LIBRARIES. Where it is absent, say so and stop:
#   voxops_skip_backend(BACKEND "the SDK was not found. Set BACKEND_ROOT and rebuild.")
#   return()

# Inside voxops, drop ON_REQUEST once the backend should load by itself.
file(GLOB sources CONFIGURE_DEPENDS kernels/*.cpp)
voxops_add_backend(BACKEND ON_REQUEST SOURCES ${sources} LIBRARIES)
