# Defines opsmith::sdk, opsmith_add_library and opsmith_add_tests.

# In the cache, since the functions below may be called from a parent directory.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH _opsmith_root)
set(OPSMITH_ROOT ${_opsmith_root} CACHE INTERNAL "")
set(OPSMITH_BUILTIN_SPECS ${_opsmith_root}/opdefs CACHE INTERNAL "")
set(OPSMITH_SDK_DIR ${_opsmith_root}/runtime/include CACHE INTERNAL "")

# pip isolates a build through PYTHONPATH. An installed generator has its requirements beside it,
# outside that isolation; opsmith's own build has them inside.
if(_opsmith_installed_levels)
  set(OPSMITH_PYTHONPATH_EDIT set CACHE INTERNAL "")
else()
  set(OPSMITH_PYTHONPATH_EDIT path_list_prepend CACHE INTERNAL "")
  set(OPSMITH_CODEGEN_DIR ${_opsmith_root}/codegen CACHE INTERNAL "")
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
  set(OPSMITH_INTERPRETER ${Python_EXECUTABLE} CACHE INTERNAL "")
  find_package(Eigen3 REQUIRED NO_MODULE)
  get_target_property(OPSMITH_EIGEN_DIR Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/OpsmithLevels.cmake)

# The flags live in a file of their own because opsmith.build uses them too.
function(_opsmith_flags kind result)
  file(READ ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/toolchain.json json)
  string(JSON flags GET "${json}" ${kind})
  string(REGEX MATCHALL "-[^\"]+" flags "${flags}")
  set(${result} ${flags} PARENT_SCOPE)
endfunction()

if(NOT TARGET opsmith::sdk)
  add_library(opsmith_sdk INTERFACE)
  add_library(opsmith::sdk ALIAS opsmith_sdk)
  target_include_directories(opsmith_sdk INTERFACE ${OPSMITH_SDK_DIR})
  target_compile_features(opsmith_sdk INTERFACE cxx_std_20)
  add_library(opsmith::eigen INTERFACE IMPORTED GLOBAL)
  target_include_directories(opsmith::eigen INTERFACE ${OPSMITH_EIGEN_DIR})
  target_link_libraries(opsmith_sdk INTERFACE opsmith::eigen)
  # Eigen's types differ between levels, so all code that shares them gets the same one.
  if(OPSMITH_LEVEL MATCHES "^x86-64")
    set(_opsmith_own $<TARGET_PROPERTY:OPSMITH_LEVEL>)
    target_compile_options(
      opsmith_sdk INTERFACE
      $<$<COMPILE_LANGUAGE:CXX>:-march=$<IF:$<BOOL:${_opsmith_own}>,${_opsmith_own},${OPSMITH_LEVEL}>>)
  endif()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/OpsmithCuda.cmake)

function(opsmith_set_flags target)
  _opsmith_flags(compile flags)
  target_compile_options(${target} PRIVATE
                         "$<$<COMPILE_LANGUAGE:CXX>:${flags};$<$<BOOL:${OPSMITH_WERROR}>:-Werror>>")
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
endfunction()

function(_opsmith_export_entry_only target)
  _opsmith_flags(link flags)
  target_link_options(${target} PRIVATE ${flags}
                      "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map")
endfunction()

# Generated code never spells its library's name, so a C++ user's headers supply it.
function(_opsmith_name_headers name generated scope)
  set(include ${CMAKE_CURRENT_BINARY_DIR}/${name}_include)
  target_include_directories(${name}_static ${scope} ${include})
  file(GLOB headers RELATIVE ${generated} ${generated}/ops/*.h)
  file(GLOB stale ${include}/${name}/ops/*.h)
  foreach(header IN LISTS headers)
    list(REMOVE_ITEM stale ${include}/${name}/${header})
    file(CONFIGURE OUTPUT ${include}/${name}/${header} @ONLY CONTENT [[
#pragma once
#pragma push_macro("OPSMITH_LIBRARY")
#undef OPSMITH_LIBRARY
#define OPSMITH_LIBRARY @name@
#include "@generated@/@header@"
#pragma pop_macro("OPSMITH_LIBRARY")
]])
  endforeach()
  if(stale)
    file(REMOVE ${stale})
  endif()
endfunction()

# Runs the generator now, and has the build run CMake again whenever its result could change.
function(_opsmith_generate specs kernels generated result)
  set(arguments --specs ${specs} --generated ${generated} --builtin ${OPSMITH_BUILTIN_SPECS}
                --cache ${CMAKE_CURRENT_BINARY_DIR}/opsmith_cache)
  if(OPSMITH_WITH_CUDA)
    list(APPEND arguments --cuda)
  endif()
  set(patterns ${specs}/*.yaml ${specs}/*.yml ${OPSMITH_BUILTIN_SPECS}/*.yaml
               ${OPSMITH_CODEGEN_DIR}/opsmith_codegen/*.py ${OPSMITH_CODEGEN_DIR}/opsmith_codegen/*.j2)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env --modify PYTHONPATH=${OPSMITH_PYTHONPATH_EDIT}:${OPSMITH_CODEGEN_DIR}
            ${OPSMITH_INTERPRETER} -m opsmith_codegen ${arguments} --kernels ${kernels}
    OUTPUT_VARIABLE units RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "opsmith could not generate the library from ${specs}")
  endif()
  file(GLOB_RECURSE watched CONFIGURE_DEPENDS ${patterns} ${generated}/*.h ${generated}/*.cc ${generated}/*.cu
       ${generated}/*.py ${generated}/*.pyi ${generated}/*.md)
  cmake_path(GET specs PARENT_PATH root)
  file(GLOB settings CONFIGURE_DEPENDS ${root}/pyproject.toml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${watched} ${settings}
               ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/toolchain.json)
  # Only the names of kernel files matter here; the compiler tracks what is in them.
  file(GLOB_RECURSE _ CONFIGURE_DEPENDS ${kernels}/*.cc ${kernels}/*.cu)
  set(${result} "${units}" PARENT_SCOPE)
endfunction()

# opsmith_add_library(<name> SPECS <folder> [KERNELS <folder>] [GENERATED <folder>])
#
#   <name>         The shared library, for any host to load.
#   <name>_static  The same ops for a C++ program, which takes each with OPSMITH_USE_LIBRARY_OP and
#                  includes its typed function as "<name>/ops/<op>.h".
#   <name>_objects What both are made from. It has the sources, include paths and flags of
#                  [tool.opsmith] in the pyproject.toml beside the specs. Add any more to this one.
#
# GENERATED defaults to `generated` beside the specs. The library's Python package is put together
# in <build>/python/<name>.
function(opsmith_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SPECS;KERNELS;GENERATED" "")
  if(NOT arg_SPECS OR arg_UNPARSED_ARGUMENTS OR NOT name MATCHES "^[A-Za-z][A-Za-z0-9_]*$")
    message(FATAL_ERROR "usage: opsmith_add_library(<identifier> SPECS <folder> [KERNELS <folder>])")
  endif()
  cmake_path(ABSOLUTE_PATH arg_SPECS NORMALIZE OUTPUT_VARIABLE specs)
  cmake_path(GET specs PARENT_PATH root)
  set(kernels ${root}/kernels)
  set(generated ${root}/generated)
  if(arg_KERNELS)
    cmake_path(ABSOLUTE_PATH arg_KERNELS NORMALIZE OUTPUT_VARIABLE kernels)
  endif()
  if(arg_GENERATED)
    cmake_path(ABSOLUTE_PATH arg_GENERATED NORMALIZE OUTPUT_VARIABLE generated)
  endif()
  _opsmith_generate(${specs} ${kernels} ${generated} units)

  add_library(${name}_objects OBJECT)
  string(REGEX MATCHALL "[^\n]+" units "${units}")
  list(POP_FRONT units settings)
  foreach(key include_dirs link_flags source_patterns)
    string(JSON ${key} GET "${settings}" ${key})
  endforeach()
  if(source_patterns)
    file(GLOB_RECURSE _ CONFIGURE_DEPENDS ${source_patterns})
  endif()
  foreach(unit IN LISTS units)
    string(JSON flags GET "${unit}" flags)
    string(JSON source GET "${unit}" source)
    string(JSON kernel_folder GET "${unit}" kernel_folder)
    if(source MATCHES "\\.cu$")
      opsmith_cuda_sources(${name}_objects ${source})
    else()
      target_sources(${name}_objects PRIVATE ${source})
    endif()
    set_source_files_properties(${source} PROPERTIES INCLUDE_DIRECTORIES "${kernel_folder}")
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS "${flags}")
  endforeach()
  target_include_directories(${name}_objects PRIVATE ${generated} ${kernels} ${include_dirs})
  target_link_libraries(${name}_objects PUBLIC opsmith::sdk ${link_flags})
  if(OPSMITH_WITH_CUDA)
    target_link_libraries(${name}_objects PUBLIC opsmith::cudart)
    target_compile_definitions(${name}_objects PRIVATE OPSMITH_WITH_CUDA)
  endif()

  add_library(${name} SHARED ${generated}/library.cc)
  target_link_libraries(${name} PRIVATE ${name}_objects)
  _opsmith_export_entry_only(${name})
  foreach(target ${name} ${name}_objects)
    target_compile_definitions(${target} PRIVATE OPSMITH_LIBRARY=${name})
    opsmith_set_flags(${target})
  endforeach()

  add_library(${name}_static STATIC)
  target_link_libraries(${name}_static PUBLIC ${name}_objects)
  if(TARGET opsmith_static AND NOT name STREQUAL "opsmith")
    target_link_libraries(${name}_static PUBLIC opsmith_static)
  endif()
  _opsmith_name_headers(${name} ${generated} PUBLIC)

  set(package ${CMAKE_BINARY_DIR}/python/${name})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} OUTPUT_NAME ops
                        OPSMITH_SPECS ${specs} OPSMITH_GENERATED ${generated})
  file(GLOB modules ${generated}/python/*.py ${generated}/python/*.pyi)
  file(GLOB old_modules ${package}/*.py ${package}/*.pyi)
  if(old_modules)
    file(REMOVE ${old_modules})
  endif()
  file(COPY ${modules} DESTINATION ${package})
  file(TOUCH ${package}/py.typed)
endfunction()

function(_opsmith_add_testing)
  find_package(GTest REQUIRED GLOBAL)
  find_package(nlohmann_json REQUIRED GLOBAL)
  add_library(opsmith_testing STATIC ${OPSMITH_ROOT}/runtime/testing/conformance.cc)
  add_library(opsmith::testing ALIAS opsmith_testing)
  target_link_libraries(opsmith_testing PUBLIC opsmith::core GTest::gtest_main
                        PRIVATE nlohmann_json::nlohmann_json)
  opsmith_set_flags(opsmith_testing)
  target_compile_options(opsmith_testing PRIVATE -O1)
endfunction()

# opsmith_add_tests(<name>) builds the generated GoogleTests of a library as <name>_tests, for ctest.
# The Python harness draws their cases and right answers first, so `opsmith` must be importable.
function(opsmith_add_tests name)
  if(NOT TARGET opsmith::testing)
    _opsmith_add_testing()
  endif()
  get_target_property(specs ${name} OPSMITH_SPECS)
  get_target_property(generated ${name} OPSMITH_GENERATED)
  file(GLOB stubs ${generated}/tests/*_test.cc)
  add_executable(${name}_tests ${stubs})
  target_link_libraries(${name}_tests PRIVATE ${name}_static opsmith::testing)
  target_compile_definitions(${name}_tests PRIVATE OPSMITH_LIBRARY=${name})
  opsmith_set_flags(${name}_tests)
  # Each is a few lines under GoogleTest's large header, which is better parsed once.
  set_target_properties(${name}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

  set(trials ${CMAKE_CURRENT_BINARY_DIR}/${name}_trials)
  add_test(NAME ${name}_trials COMMAND ${OPSMITH_INTERPRETER} -m opsmith.testing.export ${specs} ${trials})
  add_test(NAME ${name}_conformance COMMAND ${name}_tests --gtest_brief=1)
  set_tests_properties(${name}_trials PROPERTIES FIXTURES_SETUP ${name}_trials)
  set_tests_properties(${name}_conformance PROPERTIES FIXTURES_REQUIRED ${name}_trials
                       ENVIRONMENT OPSMITH_TRIALS=${trials})
endfunction()
