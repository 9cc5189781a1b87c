if(cuda IN_LIST built)
  find_package(CUDAToolkit REQUIRED)
  target_sources(test_cuda PRIVATE "${CMAKE_CURRENT_LIST_DIR}/graphs.cpp")
  target_link_libraries(test_cuda PRIVATE CUDA::cudart
    "${VOXOPS_TORCH_DIR}/lib/libc10_cuda.so" "${VOXOPS_TORCH_DIR}/lib/libtorch_cuda.so")
endif()
