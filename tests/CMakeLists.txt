set(OPSMITH_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined")
if(OPSMITH_SANITIZE)
  set(flags -fsanitize=${OPSMITH_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1 -O1)
  target_compile_options(opsmith_core PRIVATE ${flags})
  target_compile_options(opsmith_program PRIVATE ${flags})
  # Kernels have no locks of their own, so this one is spared their long build.
  if(NOT OPSMITH_SANITIZE STREQUAL "thread")
    target_compile_options(opsmith_objects PRIVATE ${flags})
  endif()
  add_compile_options(${flags})
  add_link_options(-fsanitize=${OPSMITH_SANITIZE})
  # The sanitizers' own functions are in the program that loads the library.
  target_link_options(opsmith PRIVATE LINKER:-z,undefs)
endif()

opsmith_add_tests(opsmith)

add_executable(simd_sweep slow/simd_sweep.cc)
target_include_directories(simd_sweep PRIVATE cpp)
target_link_libraries(simd_sweep PRIVATE opsmith::sdk Threads::Threads)
opsmith_set_flags(simd_sweep)

# Each tests/cpp/<name>_test.cc goes into one program, with the runtime and the built-in ops.
file(GLOB sources CONFIGURE_DEPENDS cpp/*_test.cc)
add_executable(runtime_tests ${sources})
target_link_libraries(runtime_tests PRIVATE opsmith::core opsmith_static GTest::gmock GTest::gtest_main)
opsmith_set_flags(runtime_tests)
target_compile_options(runtime_tests PRIVATE -O1)
add_test(NAME runtime COMMAND runtime_tests)

file(GLOB sources CONFIGURE_DEPENDS cpp/program/*_test.cc)
add_executable(program_tests ${sources})
target_link_libraries(program_tests PRIVATE opsmith::program opsmith_static GTest::gmock GTest::gtest_main)
opsmith_set_flags(program_tests)
target_compile_options(program_tests PRIVATE -O0)
add_test(NAME program COMMAND program_tests)

file(GLOB sources CONFIGURE_DEPENDS cpp/cuda/*_test.cc)
add_executable(cuda_tests ${sources})
target_link_libraries(cuda_tests PRIVATE opsmith::program opsmith_static GTest::gmock GTest::gtest_main)
opsmith_set_flags(cuda_tests)
target_compile_options(cuda_tests PRIVATE -O0)
add_test(NAME cuda COMMAND cuda_tests)

add_executable(static_link cpp/program/static_link.cc)
target_link_libraries(static_link PRIVATE opsmith::program opsmith_static)
target_link_options(static_link PRIVATE LINKER:--gc-sections)
opsmith_set_flags(static_link)
add_test(NAME static_link COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:static_link> -DNM=${CMAKE_NM}
                                  -P ${CMAKE_CURRENT_SOURCE_DIR}/cpp/program/check_symbols.cmake)

# tests/python/saving runs these.
add_subdirectory(fuzz/models)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/cpp ${PROJECT_BINARY_DIR}/examples)
