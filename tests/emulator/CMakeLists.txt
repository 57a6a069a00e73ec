# Stands in for the CUDA runtime, cuBLAS and cuDNN, so that .cu files run on the CPU as plain C++.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cuda_emulator SHARED ${sources})
add_library(opsmith::cudart ALIAS cuda_emulator)
set(includes ${CMAKE_CURRENT_SOURCE_DIR}/include ${CUDAToolkit_INCLUDE_DIRS})
target_include_directories(cuda_emulator SYSTEM PUBLIC ${includes})
target_link_libraries(cuda_emulator PRIVATE opsmith::sdk)
target_compile_options(cuda_emulator PRIVATE -O2 -Wall -Wextra $<$<BOOL:${OPSMITH_WERROR}>:-Werror>)
# What links it then finds it by its full path, wherever that is installed.
set_target_properties(cuda_emulator PROPERTIES NO_SONAME ON)
set(library ${CMAKE_CURRENT_BINARY_DIR}/libcuda_emulator.so)
target_link_options(cuda_emulator PRIVATE LINKER:-soname,${library})
set(OPSMITH_CUDA_COMPILER ${library} CACHE INTERNAL "")

# opsmith.build reads this.
list(JOIN includes "\", \"" includes)
file(CONFIGURE OUTPUT libcuda_emulator.json CONTENT "{\"includes\": [\"${includes}\"]}\n")
