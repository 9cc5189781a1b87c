include(architectures.cmake)
include(compiler.cmake)

option(VOXOPS_CUDA "Build the CUDA backend, if there is a GPU or TORCH_CUDA_ARCH_LIST is set" ON)
option(VOXOPS_CUDA_LINE_INFO "Keep the source lines that profilers and sanitizers show" ON)
if(NOT VOXOPS_CUDA)
  voxops_skip_backend(cuda "voxops was built with VOXOPS_CUDA=OFF")
  return()
endif()

set(rebuild "pip install --no-build-isolation --no-deps --force-reinstall .")
# Cached, or a later build that reconfigures by itself would quietly turn CPU-only.
if(DEFINED ENV{TORCH_CUDA_ARCH_LIST})
  set(VOXOPS_CUDA_ARCH_LIST "$ENV{TORCH_CUDA_ARCH_LIST}" CACHE INTERNAL "")
endif()
set(requested "${VOXOPS_CUDA_ARCH_LIST}")
voxops_read_capabilities("${requested}" capabilities)
if(NOT capabilities)
  voxops_skip_backend(cuda "when voxops was built, no GPU of compute capability "
    "${VOXOPS_OLDEST_CAPABILITY} or newer was visible or named in TORCH_CUDA_ARCH_LIST. "
    "Rebuild for your GPU, for example: TORCH_CUDA_ARCH_LIST=9.0 ${rebuild}")
  return()
endif()

voxops_cuda_of_torch(major)
set(missing "a CUDA build of torch")
if(major)
  voxops_find_nvcc(${major} missing)
endif()
if(missing AND requested)
  message(FATAL_ERROR "voxops: TORCH_CUDA_ARCH_LIST is '${requested}', which needs ${missing}")
elseif(missing)
  voxops_skip_backend(cuda "the build did not find ${missing}. Install it, then: ${rebuild}")
  return()
endif()

voxops_architectures_of_nvcc(known)
voxops_cuda_architectures("${capabilities}" "${known}" CMAKE_CUDA_ARCHITECTURES)
message(STATUS "voxops: CUDA architectures ${CMAKE_CUDA_ARCHITECTURES}, by ${CMAKE_CUDA_COMPILER}")
# NVIDIA's Python package has its libraries in lib/, where its own nvcc does not look when CMake
# tries it, and it has the runtime only under its versioned name.
cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_dir)
cmake_path(REPLACE_FILENAME nvcc_dir lib OUTPUT_VARIABLE package_libraries)
set(ENV{LIBRARY_PATH} "${package_libraries}:$ENV{LIBRARY_PATH}")
enable_language(CUDA)
find_library(runtime NAMES cudart libcudart.so.${major} REQUIRED NO_CACHE NO_DEFAULT_PATH
  PATHS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} "${package_libraries}"
  ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
add_library(voxops::cuda_runtime INTERFACE IMPORTED GLOBAL)
target_include_directories(voxops::cuda_runtime INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(voxops::cuda_runtime INTERFACE
  "${runtime}" "${VOXOPS_TORCH_DIR}/lib/libc10_cuda.so")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
voxops_add_backend(cuda SOURCES ${sources} LIBRARIES voxops::cuda_runtime)
set_target_properties(voxops_backend_cuda PROPERTIES
  CUDA_STANDARD 20 CUDA_EXTENSIONS OFF CUDA_RUNTIME_LIBRARY None CUDA_VISIBILITY_PRESET hidden)
# These three compile slowly, so they stay out of the batch and can be built beside it.
set_source_files_properties(convolution/gather_product.cu convolution/persistent_product.cu
  convolution/weight_gradient.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Overlaps and distances decide which rows are chosen, so each step must round as it does on the CPU.
set_source_files_properties(boxes/nms.cu boxes/overlap.cu points/block_sampling.cu
  points/round_sampling.cu points/search.cu PROPERTIES COMPILE_OPTIONS --fmad=false)
target_include_directories(voxops_backend_cuda PRIVATE .)
string(REPLACE ";" " " built_for "${capabilities}")
string(REGEX MATCH "^[0-9]+\\.[0-9]+" release "${CMAKE_CUDA_COMPILER_VERSION}")
set_property(GLOBAL PROPERTY VOXOPS_CUDA_TARGET "CUDA ${release} for compute capability ${built_for}")
set_source_files_properties(support/context.cpp PROPERTIES
  COMPILE_DEFINITIONS "VOXOPS_CUDA_CAPABILITIES=\"${built_for}\"")
set(options --expt-relaxed-constexpr --extended-lambda -Xfatbin=-compress-all)
if(VOXOPS_CUDA_LINE_INFO)
  list(APPEND options -lineinfo)
endif()
if(VOXOPS_WERROR)
  list(APPEND options -Werror=all-warnings)
endif()
target_compile_options(voxops_backend_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
