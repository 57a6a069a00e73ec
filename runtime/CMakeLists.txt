find_package(Threads REQUIRED GLOBAL)

file(GLOB core_sources CONFIGURE_DEPENDS core/*.cc)
add_library(opsmith_core STATIC ${core_sources})
add_library(opsmith::core ALIAS opsmith_core)
target_include_directories(opsmith_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(opsmith_core PUBLIC opsmith::sdk Threads::Threads ${CMAKE_DL_LIBS})
opsmith_set_flags(opsmith_core)
# Their gathers and transposes are plain loops, which only -O3 vectorises and unrolls.
set_source_files_properties(core/map_tiled.cc core/row_buffer.cc PROPERTIES COMPILE_OPTIONS -O3)

# The planners need no Toolkit, so that every build tests them.
file(GLOB planners CONFIGURE_DEPENDS core/cuda/plan*.cc)
target_sources(opsmith_core PRIVATE ${planners})
if(OPSMITH_WITH_CUDA)
  target_sources(opsmith_core PRIVATE core/cuda/device.cc core/cuda/libraries.cc core/cuda/memory.cc
                                      core/cuda/streams.cc)
  opsmith_cuda_sources(opsmith_core core/cuda/copy.cu core/cuda/reduce.cu)
  target_link_libraries(opsmith_core PRIVATE opsmith::cudart)
  execute_process(COMMAND ${OPSMITH_INTERPRETER} -c "import nvidia.cudnn as m; print(*m.__path__, end='')"
                  OUTPUT_VARIABLE cudnn_wheel ERROR_QUIET)
  find_file(OPSMITH_CUDNN libcudnn.so.9 HINTS ${cudnn_wheel}/lib ${CUDAToolkit_LIBRARY_DIR})
  cmake_path(GET OPSMITH_CUDNN PARENT_PATH cudnn_folder)
  set(cublas_folder ${CUDAToolkit_LIBRARY_DIR})
  if(SKBUILD_STATE STREQUAL "wheel")
    # Where NVIDIA's own wheels put them, as seen from opsmith/<level>/.
    set(nvidia [[$ORIGIN/../../nvidia]])
    set(cudnn_folder ${nvidia}/cudnn/lib)
    set(cublas_folder ${nvidia}/cu${CUDAToolkit_VERSION_MAJOR}/lib)
    if(CUDAToolkit_VERSION_MAJOR LESS 13)
      set(cublas_folder ${nvidia}/cublas/lib)
    endif()
  endif()
  set(cublas libcublas.so.${CUDAToolkit_VERSION_MAJOR})
  set(cudnn libcudnn.so.9)
  if(OPSMITH_EMULATES_CUDA)
    set(cublas ${OPSMITH_CUDA_COMPILER})
    set(cudnn ${OPSMITH_CUDA_COMPILER})
  endif()
  set_property(SOURCE core/cuda/libraries.cc PROPERTY COMPILE_DEFINITIONS
               OPSMITH_CUBLAS="${cublas}" OPSMITH_CUBLAS_FOLDER="${cublas_folder}"
               OPSMITH_CUDNN="${cudnn}" OPSMITH_CUDNN_FOLDER="${cudnn_folder}")
else()
  target_sources(opsmith_core PRIVATE core/cuda/absent.cc)
endif()

# Debian's static protobuf is not position-independent, so the shared lite runtime is linked.
find_package(Protobuf REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
set(proto_folder ${CMAKE_CURRENT_BINARY_DIR}/proto)
file(MAKE_DIRECTORY ${proto_folder})
file(GLOB program_sources CONFIGURE_DEPENDS program/*.cc)
add_library(opsmith_program STATIC ${program_sources})
foreach(name framework saved)
  add_custom_command(
    OUTPUT ${proto_folder}/program/${name}.pb.cc ${proto_folder}/program/${name}.pb.h
    COMMAND protobuf::protoc --cpp_out=${proto_folder} program/${name}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS program/${name}.proto VERBATIM)
  target_sources(opsmith_program PRIVATE ${proto_folder}/program/${name}.pb.cc)
endforeach()
add_library(opsmith::program ALIAS opsmith_program)
target_include_directories(opsmith_program SYSTEM PUBLIC ${proto_folder})
target_link_libraries(opsmith_program PUBLIC opsmith::core protobuf::libprotobuf-lite
                      PRIVATE nlohmann_json::nlohmann_json)
opsmith_set_flags(opsmith_program)

if(OPSMITH_PYTHON)
  add_subdirectory(python)
endif()

foreach(host torch jax onnxruntime)
  add_subdirectory(hosts/${host})
endforeach()
