voxops_add_test(test_registry dispatch.cpp loading.cpp)
target_link_libraries(test_registry PRIVATE GTest::gtest_main)
target_compile_definitions(test_registry PRIVATE
  "VOXOPS_TEST_MODULES=\"${CMAKE_CURRENT_BINARY_DIR}\"")

# Modules that the loader must accept or refuse. None is installed.
function(add_test_module name)
  add_library(module_${name} MODULE ${ARGN})
  voxops_configure_target(module_${name})
  target_link_libraries(module_${name} PRIVATE voxops::voxops)
  set_target_properties(module_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name})
  add_dependencies(test_registry module_${name})
endfunction()

add_test_module(mmcv_style modules/mmcv_style.cpp "${VOXOPS_BACKEND_ENTRY}")
add_test_module(twice modules/twice.cpp "${VOXOPS_BACKEND_ENTRY}")
add_test_module(other_signature modules/other_signature.cpp "${VOXOPS_BACKEND_ENTRY}")
add_test_module(unresolved modules/unresolved.cpp "${VOXOPS_BACKEND_ENTRY}")
add_test_module(no_entry modules/other_version.cpp)
add_test_module(other_interface modules/other_version.cpp)
target_compile_definitions(module_other_interface PRIVATE INTERFACE_STEP=1)
add_test_module(other_torch modules/other_version.cpp)
target_compile_definitions(module_other_torch PRIVATE INTERFACE_STEP=0)

add_library(wrong_signature OBJECT EXCLUDE_FROM_ALL modules/wrong_signature.cpp)
target_link_libraries(wrong_signature PRIVATE voxops::voxops)
target_compile_definitions(wrong_signature PRIVATE WRONG)
set_target_properties(wrong_signature PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_test(NAME wrong_signature_does_not_compile
  COMMAND "${CMAKE_COMMAND}" --build "${PROJECT_BINARY_DIR}" --target wrong_signature)
set_tests_properties(wrong_signature_does_not_compile PROPERTIES
  PASS_REGULAR_EXPRESSION "the kernel's signature differs from the _impl's")
