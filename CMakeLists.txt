cmake_minimum_required(VERSION 3.25)
project(opsmith LANGUAGES CXX)

option(OPSMITH_PYTHON "Build the Python module" ${PROJECT_IS_TOP_LEVEL})
option(OPSMITH_TESTS "Build the C++ tests" OFF)
option(OPSMITH_WERROR "Treat warnings as errors" OFF)

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

include(cmake/OpsmithLibrary.cmake)

opsmith_add_library(opsmith SPECS opdefs KERNELS kernels)
add_subdirectory(runtime)

if(OPSMITH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
