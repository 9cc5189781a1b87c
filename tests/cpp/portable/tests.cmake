if(TARGET voxops_backend_sim_runtime)
  add_dependencies(test_portable voxops_backend_sim_runtime)
endif()
