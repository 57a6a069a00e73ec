# The adapter for ONNX Runtime, which is built only where that has left its C header.
# tools/onnxruntime-header puts one in .onnxruntime/.
set(OPSMITH_ONNXRUNTIME_INCLUDE "$ENV{OPSMITH_ONNXRUNTIME_INCLUDE}" CACHE PATH
    "The folder of onnxruntime_c_api.h, from ONNX Runtime 1.24 or later")
if(DEFINED ENV{OPSMITH_ONNXRUNTIME_INCLUDE})
  set(OPSMITH_ONNXRUNTIME_INCLUDE $ENV{OPSMITH_ONNXRUNTIME_INCLUDE})
endif()

if(OPSMITH_ONNXRUNTIME_INCLUDE)
  set(include ${OPSMITH_ONNXRUNTIME_INCLUDE})
  if(NOT EXISTS ${include}/onnxruntime_c_api.h)
    message(FATAL_ERROR "OPSMITH_ONNXRUNTIME_INCLUDE is ${include}, which has no onnxruntime_c_api.h")
  endif()
else()
  set(include ${PROJECT_SOURCE_DIR}/.onnxruntime)
  file(GLOB header CONFIGURE_DEPENDS ${include}/onnxruntime_c_api.h)
  if(NOT header)
    return()
  endif()
endif()

add_library(opsmith_onnxruntime MODULE attributes.cc kernel.cc node.cc register.cc shapes.cc
                                       signature.cc)
target_include_directories(opsmith_onnxruntime SYSTEM PRIVATE ${include})
target_link_libraries(opsmith_onnxruntime PRIVATE opsmith::core nlohmann_json::nlohmann_json)
# ONNX Runtime closes it with each last session, but its ops are kept for the life of the process.
target_link_options(opsmith_onnxruntime PRIVATE LINKER:-z,nodelete,--gc-sections,--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
opsmith_set_flags(opsmith_onnxruntime)

if(OPSMITH_PYTHON)
  install(TARGETS opsmith_onnxruntime LIBRARY DESTINATION opsmith/${OPSMITH_LEVEL})
endif()
