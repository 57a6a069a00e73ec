# The targets of an installed opsmith, under the names that they have in its own build.

add_library(opsmith SHARED IMPORTED GLOBAL)
set_target_properties(opsmith PROPERTIES IMPORTED_LOCATION ${_opsmith_package}/ops/libops.so)

if(NOT OPSMITH_LEVEL IN_LIST _opsmith_installed_levels)
  list(JOIN _opsmith_installed_levels ", " _opsmith_levels)
  message(STATUS "opsmith::core is absent: opsmith was built for ${_opsmith_levels}, not ${OPSMITH_LEVEL}")
  return()
endif()

function(_opsmith_import target file)
  add_library(${target} STATIC IMPORTED GLOBAL)
  set_target_properties(${target} PROPERTIES
                        IMPORTED_LOCATION ${_opsmith_archives}/${OPSMITH_LEVEL}/lib${file}.a
                        IMPORTED_LINK_INTERFACE_LANGUAGES CXX)
  target_link_libraries(${target} INTERFACE opsmith::sdk ${ARGN})
endfunction()

find_package(Threads REQUIRED GLOBAL)
file(GLOB _opsmith_protobuf ${_opsmith_protobuf})
if(_opsmith_cudart)
  list(APPEND _opsmith_cudart Threads::Threads ${CMAKE_DL_LIBS} rt)
endif()
_opsmith_import(opsmith::core opsmith_core Threads::Threads ${CMAKE_DL_LIBS} ${_opsmith_cudart})
_opsmith_import(opsmith::program opsmith_program opsmith::core ${_opsmith_protobuf})
_opsmith_import(opsmith_static opsmith_static ${_opsmith_cudart})
target_include_directories(opsmith::core INTERFACE ${OPSMITH_ROOT}/runtime)
_opsmith_name_headers(opsmith ${OPSMITH_ROOT}/generated INTERFACE)
