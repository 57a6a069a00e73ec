# What opsmith's Python package holds beside its Python files. Each component can be installed alone.
#
#   binaries  The loaders, and the runtime and the built-in ops at each level.
#   sdk       What builds op libraries and C++ programs, and what the binaries link. It names nothing
#             outside the package.
#   checkout  Instead of that, for an editable install: the way to the checkout and this build.

set(_sdk COMPONENT sdk)
set(_checkout COMPONENT checkout EXCLUDE_FROM_ALL)
if(SKBUILD_STATE STREQUAL "editable")
  set(_sdk COMPONENT sdk EXCLUDE_FROM_ALL)
  set(_checkout COMPONENT checkout)
endif()

set(_archives ${PROJECT_BINARY_DIR}/archives)
function(_opsmith_install_archive target level)
  set_target_properties(${target} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${_archives}/${level})
  install(TARGETS ${target} ARCHIVE DESTINATION opsmith/lib/${level} ${_sdk})
endfunction()

# So that the targets `_core` and `opsmith` make all that is installed.
if(TARGET opsmith_onnxruntime)
  add_dependencies(_core opsmith_onnxruntime)
endif()
install(TARGETS _core LIBRARY DESTINATION opsmith/${OPSMITH_LEVEL})
_opsmith_install_archive(opsmith_core ${OPSMITH_LEVEL})
_opsmith_install_archive(opsmith_program ${OPSMITH_LEVEL})
if(OPSMITH_RUNTIME_ONLY)
  return()
endif()

install(TARGETS _core_loader LIBRARY DESTINATION opsmith)
opsmith_install_library(opsmith DESTINATION opsmith/ops)
_opsmith_install_archive(opsmith_static ${OPSMITH_LEVEL})

# The runtime of another level comes from a build of its own, with the settings of this one.
function(_opsmith_add_level level)
  set(folder ${PROJECT_BINARY_DIR}/levels/${level})
  set(settings "")
  get_directory_property(names CACHE_VARIABLES)
  foreach(name IN LISTS names)
    get_property(type CACHE ${name} PROPERTY TYPE)
    if(NOT type MATCHES "INTERNAL|STATIC")
      string(APPEND settings "set(${name} [==[$CACHE{${name}}]==] CACHE STRING \"\" FORCE)\n")
    endif()
  endforeach()
  file(WRITE ${folder}/settings.cmake "${settings}")
  add_custom_target(
    runtime_${level} ALL
    COMMAND ${CMAKE_COMMAND} -G ${CMAKE_GENERATOR} -S ${PROJECT_SOURCE_DIR} -B ${folder}
            -C ${folder}/settings.cmake -DOPSMITH_CPU_LEVEL=${level} -DOPSMITH_RUNTIME_ONLY=ON
            -DOPSMITH_TESTS=OFF -DOPSMITH_CUDA=$<IF:$<BOOL:${OPSMITH_WITH_CUDA}>,ON,OFF>
    COMMAND ${CMAKE_COMMAND} --build ${folder}
    USES_TERMINAL VERBATIM)
  # One build at a time, as each uses all cores.
  add_dependencies(runtime_${level} _core opsmith)
  install(SCRIPT ${folder}/cmake_install.cmake ALL_COMPONENTS)

  _opsmith_cuda_objects(opsmith cuda_objects)
  add_library(opsmith_${level}_static STATIC $<TARGET_OBJECTS:opsmith_${level}_objects> ${cuda_objects})
  set_target_properties(opsmith_${level}_static PROPERTIES OUTPUT_NAME opsmith_static LINKER_LANGUAGE CXX)
  _opsmith_install_archive(opsmith_${level}_static ${level})
endfunction()

foreach(level IN LISTS OPSMITH_LEVELS)
  if(NOT level STREQUAL OPSMITH_LEVEL)
    _opsmith_add_level(${level})
  endif()
endforeach()

# ---- The SDK. opsmith/share is laid out as a checkout is.

install(DIRECTORY ${PROJECT_SOURCE_DIR}/opdefs ${PROJECT_SOURCE_DIR}/cmake DESTINATION opsmith/share ${_sdk}
        PATTERN __pycache__ EXCLUDE PATTERN *.in EXCLUDE PATTERN OpsmithPackage.cmake EXCLUDE)
install(DIRECTORY ${OPSMITH_SDK_DIR} ${PROJECT_SOURCE_DIR}/runtime/loader ${PROJECT_SOURCE_DIR}/runtime/testing
        DESTINATION opsmith/share/runtime ${_sdk})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/runtime/core ${PROJECT_SOURCE_DIR}/runtime/program
        DESTINATION opsmith/share/runtime ${_sdk} FILES_MATCHING PATTERN *.h PATTERN *.proto)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/generated/ops DESTINATION opsmith/share/generated ${_sdk}
        FILES_MATCHING PATTERN *.h)
install(DIRECTORY ${OPSMITH_EIGEN_DIR}/Eigen ${OPSMITH_EIGEN_DIR}/unsupported
        DESTINATION opsmith/share/eigen ${_sdk})

# Such as protobuf's lite runtime: all but what any system has.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES MODULES "$<TARGET_FILE:_core>" RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc[+][+])[.]so" "cuda_emulator")
  foreach(library IN LISTS libraries)
    get_filename_component(name "${library}" NAME)
    get_filename_component(file "${library}" REALPATH)
    file(INSTALL "${file}" DESTINATION "${CMAKE_INSTALL_PREFIX}/opsmith/lib" RENAME "${name}")
  endforeach()]] ${_sdk})
set(_cudart "")
if(OPSMITH_WITH_CUDA AND NOT OPSMITH_EMULATES_CUDA)
  get_target_property(_cudart CUDA::cudart_static IMPORTED_LOCATION)
  file(REAL_PATH ${_cudart} _cudart)
  install(FILES ${_cudart} DESTINATION opsmith/lib RENAME libcudart_static.a ${_sdk})
endif()

# Others' code goes nowhere without its licence. `packages` are its names in the common systems.
function(_opsmith_install_license name includes packages)
  list(GET includes 0 include)
  set(folders ${include} ${ARGN})
  foreach(package IN LISTS packages)
    foreach(prefix ${include}/.. ${include}/../..)
      list(APPEND folders ${prefix}/share/doc/${package} ${prefix}/share/licenses/${package})
    endforeach()
  endforeach()
  string(TOUPPER OPSMITH_${name}_LICENSE variable)
  find_file(${variable} NAMES COPYING.MPL2 LICENSE LICENSE.MIT copyright HINTS ${folders} NO_DEFAULT_PATH)
  set(problem "The licence of ${name} was not found. Name its file with -Ccmake.define.${variable}=...")
  if(${variable})
    file(REAL_PATH ${${variable}} file)
    install(FILES ${file} DESTINATION opsmith/share/licenses RENAME ${name}.txt ${_sdk})
  elseif(SKBUILD_STATE STREQUAL "wheel")
    message(FATAL_ERROR ${problem})
  else()
    install(CODE "message(FATAL_ERROR \"${problem}\")" ${_sdk})
  endif()
endfunction()

get_target_property(_protobuf_include protobuf::libprotobuf-lite INTERFACE_INCLUDE_DIRECTORIES)
get_target_property(_json_include nlohmann_json::nlohmann_json INTERFACE_INCLUDE_DIRECTORIES)
file(GLOB _nanobind_folders ${nanobind_DIR}/../../nanobind-*.dist-info/licenses)
_opsmith_install_license(eigen ${OPSMITH_EIGEN_DIR} "libeigen3-dev;eigen3-devel;eigen3;eigen")
_opsmith_install_license(protobuf "${_protobuf_include}" "libprotobuf-dev;protobuf-lite;protobuf")
_opsmith_install_license(nlohmann_json "${_json_include}" "nlohmann-json3-dev;json-devel;nlohmann-json")
_opsmith_install_license(nanobind ${nanobind_DIR}/.. "" ${_nanobind_folders})

# ---- How CMake and opsmith.build find all that.

include(CMakePackageConfigHelpers)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/package/opsmithConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/opsmithConfigVersion.cmake DESTINATION opsmith/cmake)

function(_opsmith_install_config component)
  set(folder ${PROJECT_BINARY_DIR}/package/${component})
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/opsmithConfig.cmake.in ${folder}/opsmithConfig.cmake @ONLY)
  string(REPLACE [[${_opsmith_package}/]] "" eigen "${eigen}")
  file(CONFIGURE OUTPUT ${folder}/paths.json @ONLY
       CONTENT "{\"eigen\": \"@eigen@\", \"cuda_compiler\": \"@cuda_compiler@\"}\n")
  install(FILES ${folder}/opsmithConfig.cmake ${folder}/paths.json DESTINATION opsmith/cmake ${_${component}})
endfunction()

block()
  set(root [[${_opsmith_package}/share]])
  set(codegen [[${_opsmith_site}]])
  set(eigen ${root}/eigen)
  set(archives [[${_opsmith_package}/lib]])
  set(protobuf ${archives}/*.so*)
  if(_cudart)
    set(cudart ${archives}/libcudart_static.a)
  endif()
  _opsmith_install_config(sdk)
endblock()

block()
  set(root ${PROJECT_SOURCE_DIR})
  set(codegen ${OPSMITH_CODEGEN_DIR})
  set(eigen ${OPSMITH_EIGEN_DIR})
  set(archives ${_archives})
  set(protobuf ${Protobuf_LITE_LIBRARY})
  set(cudart ${_cudart})
  set(cuda_compiler ${OPSMITH_CUDA_COMPILER})
  _opsmith_install_config(checkout)
endblock()
