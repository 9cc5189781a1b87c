cmake_minimum_required(VERSION 3.25)
project(voxops_vendor LANGUAGES CXX)
find_package(voxops 0.1 REQUIRED)

voxops_add_backend(vendor SOURCES points.cpp tables.cpp convolution.cpp images.cpp)
