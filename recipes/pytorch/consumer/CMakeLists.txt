cmake_minimum_required(VERSION 3.18)
project(consumer C CXX)

find_package(Torch REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer ${TORCH_LIBRARIES})
install(TARGETS consumer)
