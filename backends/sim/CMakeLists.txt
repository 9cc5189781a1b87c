# A simulated accelerator, in the three parts that a real one has.

# The vendor's kernel library. It knows nothing of torch.
file(GLOB sdk_sources CONFIGURE_DEPENDS sdk/*.cpp)
add_library(simsdk SHARED ${sdk_sources})
target_compile_features(simsdk PRIVATE cxx_std_20)
target_include_directories(simsdk PUBLIC sdk/include)

# The vendor's torch plug-in, which makes "sim" a device. It knows nothing of voxops.
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
add_library(torch_sim SHARED ${runtime_sources})
target_compile_features(torch_sim PRIVATE cxx_std_20)
target_include_directories(torch_sim PUBLIC runtime/include)
target_link_libraries(torch_sim PRIVATE voxops::torch)

foreach(library simsdk torch_sim)
  voxops_configure_target(${library})
  set_target_properties(${library} PROPERTIES INSTALL_RPATH "$ORIGIN/../../torch/lib")
  install(TARGETS ${library} LIBRARY DESTINATION lib)
endforeach()

# The adapters, in a folder for each family: all that a vendor writes for voxops.
file(GLOB adapter_sources CONFIGURE_DEPENDS */*.cpp)
list(REMOVE_ITEM adapter_sources ${sdk_sources} ${runtime_sources})
voxops_add_backend(sim ON_REQUEST SOURCES ${adapter_sources}
  LIBRARIES simsdk torch_sim PYTHON_SETUP runtime/device_module.py)
target_include_directories(voxops_backend_sim PRIVATE .)

# The device with no kernels, for trying out another backend.
voxops_add_backend(sim_runtime ON_REQUEST SOURCES support/start_runtime.cpp
  LIBRARIES torch_sim PYTHON_SETUP runtime/device_module.py)
