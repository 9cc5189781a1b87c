target_sources(test_sim PRIVATE "${CMAKE_CURRENT_LIST_DIR}/sim.cpp")
target_link_libraries(test_sim PRIVATE simsdk)
