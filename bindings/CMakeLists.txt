execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 3.0 CONFIG REQUIRED HINTS "${pybind11_hint}")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(_C NO_EXTRAS ${sources})
voxops_configure_target(_C)
target_link_libraries(_C PRIVATE voxops::voxops "${VOXOPS_TORCH_DIR}/lib/libtorch_python.so")
set_target_properties(_C PROPERTIES INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/../torch/lib")
install(TARGETS _C LIBRARY DESTINATION .)

# Python reads this before it loads any of the above.
get_property(cuda_target GLOBAL PROPERTY VOXOPS_CUDA_TARGET)
file(CONFIGURE OUTPUT _build_info.py CONTENT [[
VERSION = "@PROJECT_VERSION@"
TORCH_VERSION = "@VOXOPS_TORCH_VERSION@"
CUDA_TARGET = "@cuda_target@"
]] @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/_build_info.py" DESTINATION .)
