# What a backend's CMakeLists.txt calls, in backends/ or in a project of its own.
include_guard(GLOBAL)

# The compiler settings of every voxops target.
function(voxops_configure_target target)
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON)
  if(VOXOPS_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  # Contracting a multiply and an add would make results depend on the instruction set.
  set(options -Wall -Wextra -ffp-contract=off)
  if(VOXOPS_WERROR)
    list(APPEND options -Werror)
  endif()
  # From 18 on, clang names some of torch's templates differently than GCC, which built torch.
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 18)
    target_compile_options(${target} PUBLIC "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-fclang-abi-compat=17>")
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
endfunction()

# voxops_add_backend(NAME SOURCES file... [LIBRARIES target...] [PYTHON_SETUP script]
#                    [ON_REQUEST | ANY_DEVICE])
#
# Builds the loadable module NAME.so, as the target voxops_backend_NAME. Name a backend after its
# torch device. It loads with voxops, or with ON_REQUEST when load_backend(NAME) is called.
# ANY_DEVICE marks one that uses REGISTER_PORTABLE_IMPL, and is loaded for a device on request.
# Python runs the PYTHON_SETUP script after loading it. Outside the voxops tree, the module installs
# to the top of the prefix.
function(voxops_add_backend name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "ON_REQUEST;ANY_DEVICE" "PYTHON_SETUP" "SOURCES;LIBRARIES")
  set(target voxops_backend_${name})
  add_library(${target} MODULE ${arg_SOURCES} "${VOXOPS_BACKEND_ENTRY}")
  voxops_configure_target(${target})
  target_link_libraries(${target} PRIVATE voxops::voxops ${arg_LIBRARIES})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name})

  set(place "")
  set(lib "$ORIGIN/../..")
  if(arg_ANY_DEVICE)
    set(place "/any_device")
  elseif(arg_ON_REQUEST)
    set(place "/on_request")
  else()
    set(lib "$ORIGIN/..")
  endif()
  set(destination ".")
  if(VOXOPS_BUNDLED_DIR)
    set(destination "lib/voxops-backends${place}")
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION "${destination}")
  if(arg_PYTHON_SETUP)
    install(FILES "${arg_PYTHON_SETUP}" DESTINATION "${destination}" RENAME ${name}.py)
  endif()
  if(NOT VOXOPS_BUNDLED_DIR)
    return()
  endif()

  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${VOXOPS_BUNDLED_DIR}${place}"
    INSTALL_RPATH "${lib};${lib}/../../torch/lib")
  set_property(GLOBAL APPEND PROPERTY VOXOPS_BACKENDS ${name})
  set_property(GLOBAL APPEND PROPERTY VOXOPS_BUNDLED_FILES
    "${VOXOPS_BUNDLED_DIR}${place}/${name}.so")
endfunction()

# voxops_skip_backend(NAME reason...)
#
# Records why a backend is not built. Users see the reason when they use its device.
function(voxops_skip_backend name)
  string(CONCAT reason ${ARGN})
  if(NOT VOXOPS_BUNDLED_DIR)
    message(FATAL_ERROR "voxops: the ${name} backend cannot be built: ${reason}")
  endif()
  message(NOTICE "voxops: the ${name} backend is skipped: ${reason}")
  set(note "${VOXOPS_BUNDLED_DIR}/${name}.skipped")
  file(WRITE "${note}" "${reason}\n")
  install(FILES "${note}" DESTINATION lib/voxops-backends)
  set_property(GLOBAL APPEND PROPERTY VOXOPS_SKIPPED_BACKENDS ${name})
  set_property(GLOBAL APPEND PROPERTY VOXOPS_BUNDLED_FILES "${note}")
endfunction()

# The loader takes whatever lies in its directory, so an earlier configuration must leave nothing.
function(voxops_remove_stale_backends)
  get_property(current GLOBAL PROPERTY VOXOPS_BUNDLED_FILES)
  file(GLOB_RECURSE found "${VOXOPS_BUNDLED_DIR}/*")
  foreach(file IN LISTS found)
    if(NOT file IN_LIST current)
      file(REMOVE "${file}")
    endif()
  endforeach()
endfunction()
