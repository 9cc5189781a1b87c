# Finds an nvcc that suits torch.

set(VOXOPS_OLDEST_CUDA 12.6)

# The major release of CUDA that torch was built with. Empty for a torch without CUDA.
function(voxops_cuda_of_torch out)
  set(library "${VOXOPS_TORCH_DIR}/lib/libc10_cuda.so")
  set(major "")
  if(EXISTS "${library}")
    file(STRINGS "${library}" runtime REGEX "^libcudart.*\\.so\\.[0-9]+$" LIMIT_COUNT 1)
    string(REGEX MATCH "[0-9]+$" major "${runtime}")
  endif()
  set(${out} "${major}" PARENT_SCOPE)
endfunction()

# Why this nvcc cannot build for a torch of CUDA `major`. Empty if it can.
function(_voxops_fault_of_nvcc nvcc major out)
  execute_process(COMMAND "${nvcc}" --version OUTPUT_VARIABLE banner ERROR_QUIET)
  set(fault "")
  if(NOT banner MATCHES "release (([0-9]+)\\.[0-9]+)")
    set(fault "${nvcc} does not run")
  elseif(NOT CMAKE_MATCH_2 EQUAL major)
    set(fault "${nvcc} is from CUDA ${CMAKE_MATCH_1}")
  elseif(CMAKE_MATCH_1 VERSION_LESS VOXOPS_OLDEST_CUDA)
    set(fault "${nvcc} is from CUDA ${CMAKE_MATCH_1}, and the minimum is ${VOXOPS_OLDEST_CUDA}")
  endif()
  set(${out} "${fault}" PARENT_SCOPE)
endfunction()

# Sets CMAKE_CUDA_COMPILER, or else `missing` to what the build lacks and how to get it. A toolkit
# comes before NVIDIA's Python package, which installs beside torch.
function(voxops_find_nvcc major missing)
  set(candidates "${CMAKE_CUDA_COMPILER}")
  if(NOT candidates)
    set(candidates "$ENV{CUDACXX}")
  endif()
  if(NOT candidates)
    find_program(of_toolkit nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
      PATH_SUFFIXES bin NO_CACHE)
    find_program(of_package nvcc PATHS "${VOXOPS_TORCH_DIR}/../nvidia/cu${major}/bin"
      NO_DEFAULT_PATH NO_CACHE)
    set(candidates "${of_toolkit}" "${of_package}")
    list(FILTER candidates EXCLUDE REGEX "-NOTFOUND$")
  endif()

  set(faults "")
  foreach(nvcc IN LISTS candidates)
    _voxops_fault_of_nvcc("${nvcc}" ${major} fault)
    if(NOT fault)
      set(CMAKE_CUDA_COMPILER "${nvcc}" CACHE FILEPATH "CUDA compiler" FORCE)
      set(${missing} "" PARENT_SCOPE)
      return()
    endif()
    string(APPEND faults "${fault}; ")
  endforeach()
  set(remedy "set CUDA_HOME to such a CUDA Toolkit")
  if(major GREATER_EQUAL 13)  # Earlier packages hold only a part of the compiler.
    string(APPEND remedy ", or: pip install 'cuda-toolkit[nvcc,nvvm,crt,cccl]'")
  endif()
  set(${missing} "nvcc from CUDA ${major}, like torch (${faults}${remedy})" PARENT_SCOPE)
endfunction()

# The architectures that this nvcc knows, such as "75;80;90".
function(voxops_architectures_of_nvcc out)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE listing)
  string(REGEX MATCHALL "[0-9]+" numbers "${listing}")
  list(SORT numbers COMPARE NATURAL)
  set(${out} "${numbers}" PARENT_SCOPE)
endfunction()
