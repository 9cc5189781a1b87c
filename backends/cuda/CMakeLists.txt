include(architectures.cmake)

set(rebuild "pip install --no-build-isolation --no-deps --force-reinstall .")
# Cached, or a later build that reconfigures by itself would quietly turn CPU-only.
if(DEFINED ENV{TORCH_CUDA_ARCH_LIST})
  set(VOXOPS_CUDA_ARCH_LIST "$ENV{TORCH_CUDA_ARCH_LIST}" CACHE INTERNAL "")
endif()
set(requested "${VOXOPS_CUDA_ARCH_LIST}")
set(capabilities "${requested}")
if(NOT capabilities)
  voxops_visible_gpus(capabilities)
endif()
if(NOT capabilities)
  voxops_skip_backend(cuda "no GPU was visible and TORCH_CUDA_ARCH_LIST was not set when voxops "
    "was built. Rebuild for your GPU, for example: TORCH_CUDA_ARCH_LIST=9.0 ${rebuild}")
  return()
endif()

set(missing "")
if(NOT CMAKE_CUDA_COMPILER)
  find_program(nvcc nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
    PATH_SUFFIXES bin NO_CACHE)
  if(nvcc)
    set(CMAKE_CUDA_COMPILER "${nvcc}" CACHE FILEPATH "CUDA compiler" FORCE)
  else()
    set(missing "nvcc (set CUDA_HOME to a CUDA Toolkit)")
  endif()
endif()
if(NOT EXISTS "${VOXOPS_TORCH_DIR}/lib/libc10_cuda.so")
  set(missing "a CUDA build of torch")
endif()
if(missing AND requested)
  message(FATAL_ERROR "voxops: TORCH_CUDA_ARCH_LIST is '${requested}', which needs ${missing}")
elseif(missing)
  voxops_skip_backend(cuda "the build did not find ${missing}. Install it, then: ${rebuild}")
  return()
endif()

voxops_cuda_architectures("${capabilities}" CMAKE_CUDA_ARCHITECTURES)
message(STATUS "voxops: CUDA architectures ${CMAKE_CUDA_ARCHITECTURES}")
enable_language(CUDA)
find_package(CUDAToolkit 12.0 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
voxops_add_backend(cuda SOURCES ${sources}
  LIBRARIES CUDA::cudart "${VOXOPS_TORCH_DIR}/lib/libc10_cuda.so")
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
set_source_files_properties(support/context.cpp PROPERTIES
  COMPILE_DEFINITIONS "VOXOPS_CUDA_CAPABILITIES=\"${built_for}\"")
set(options --expt-relaxed-constexpr --extended-lambda -lineinfo -Xfatbin=-compress-all)
if(VOXOPS_WERROR)
  list(APPEND options -Werror=all-warnings)
endif()
target_compile_options(voxops_backend_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
