# Installs the headers and what find_package(voxops) reads.
include(CMakePackageConfigHelpers)

set(package_dir lib/cmake/voxops)
install(CODE "set(source_dir [[${PROJECT_SOURCE_DIR}]])")
install(SCRIPT cmake/InstallHeaders.cmake)
install(EXPORT voxops-targets NAMESPACE voxops:: DESTINATION ${package_dir})

set(torch_of_build "")
if(NOT SKBUILD)  # A wheel moves to other machines.
  set(torch_of_build "${VOXOPS_TORCH_DIR}")
endif()
configure_file(cmake/voxops-config.cmake.in voxops-config.cmake @ONLY)
write_basic_package_version_file(voxops-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  "${PROJECT_BINARY_DIR}/voxops-config.cmake" "${PROJECT_BINARY_DIR}/voxops-config-version.cmake"
  cmake/VoxopsBackend.cmake cmake/VoxopsTorch.cmake registry/backend_entry.cpp
  DESTINATION ${package_dir})
