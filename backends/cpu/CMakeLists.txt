include(tbb.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
voxops_add_backend(cpu SOURCES ${sources} LIBRARIES TBB::tbb)
set_property(TARGET voxops_backend_cpu APPEND PROPERTY INSTALL_RPATH ${tbb_rpath})
target_include_directories(voxops_backend_cpu PRIVATE .)
# No kernel reads floating-point exception flags, and this lets loops with selects vectorise.
target_compile_options(voxops_backend_cpu PRIVATE -fno-trapping-math -fopenmp-simd)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(voxops_backend_cpu PRIVATE -mprfchw)  # A no-op where it is unknown.
endif()
# vectorized() reaches only the code that is inlined into it. clang's `flatten` inlines one level of
# calls, where GCC's inlines all, so clang needs limits that no kernel meets.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  target_compile_options(voxops_backend_cpu PRIVATE
    "SHELL:-mllvm -inline-threshold=20000" "SHELL:-mllvm -locally-hot-callsite-threshold=20000")
endif()
# These two files may fuse a multiplication with an addition, which doubles a convolution's speed.
# Its last bits therefore differ on a processor that has no such instruction.
set_source_files_properties(convolution/gather_product.cpp convolution/weight_gradient.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
