# Locates LibTorch without find_package(Torch), which demands a CUDA toolkit whenever torch is a
# CUDA build.
include_guard(GLOBAL)

set(VOXOPS_TORCH_ROOT "" CACHE PATH
  "Directory with torch's include/ and lib/. If empty, Python is asked for it.")

function(_voxops_ask_python_for_torch out)
  if(NOT Python_EXECUTABLE)
    find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  endif()
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
      "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE root OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "voxops: ${Python_EXECUTABLE} has no torch. Install it there, or set "
      "VOXOPS_TORCH_ROOT to an unpacked LibTorch.")
  endif()
  set(${out} "${root}" PARENT_SCOPE)
endfunction()

# Defines the target voxops::torch, and sets VOXOPS_TORCH_DIR and VOXOPS_TORCH_VERSION.
# The arguments are directories to try before Python is asked.
function(voxops_find_torch)
  set(version_header include/torch/headeronly/version.h)
  set(root "${VOXOPS_TORCH_ROOT}")
  foreach(candidate IN LISTS ARGN)
    if(NOT root AND EXISTS "${candidate}/${version_header}")
      cmake_path(NORMAL_PATH candidate OUTPUT_VARIABLE root)
    endif()
  endforeach()
  if(NOT root)
    _voxops_ask_python_for_torch(root)
  endif()

  set(version "")
  if(EXISTS "${root}/${version_header}")
    file(READ "${root}/${version_header}" header)
    string(REGEX MATCH "\"([0-9]+\\.[0-9]+\\.[0-9]+)" _ "${header}")
    set(version "${CMAKE_MATCH_1}")
  endif()
  if(NOT version VERSION_GREATER_EQUAL 2.10)
    message(FATAL_ERROR "voxops needs torch 2.10 or newer, and found none in ${root}")
  endif()
  message(STATUS "voxops: torch ${version} in ${root}")

  if(NOT TARGET voxops::torch)
    add_library(voxops::torch INTERFACE IMPORTED GLOBAL)
    target_include_directories(voxops::torch INTERFACE
      "${root}/include" "${root}/include/torch/csrc/api/include")
    # A program also keeps libtorch.so, which brings in torch's own device libraries.
    set(keep "-Wl,--push-state,--no-as-needed,${root}/lib/libtorch.so,--pop-state")
    target_link_libraries(voxops::torch INTERFACE
      "${root}/lib/libtorch_cpu.so" "${root}/lib/libc10.so"
      "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:${keep}>")
  endif()
  set(VOXOPS_TORCH_DIR "${root}" PARENT_SCOPE)
  set(VOXOPS_TORCH_VERSION "${version}" PARENT_SCOPE)
endfunction()
