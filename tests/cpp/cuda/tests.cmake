if(cuda IN_LIST built)
  target_sources(test_cuda PRIVATE "${CMAKE_CURRENT_LIST_DIR}/graphs.cpp")
  target_link_libraries(test_cuda PRIVATE voxops::cuda_runtime
    "${VOXOPS_TORCH_DIR}/lib/libtorch_cuda.so")
endif()
