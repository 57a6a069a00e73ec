# Chooses the CPU levels, and defines opsmith_install_library.
#
#   OPSMITH_LEVELS  Those that get installed, from the lowest up.
#   OPSMITH_LEVEL   The one that ordinary targets are built for.

set(OPSMITH_CPU_LEVEL "" CACHE STRING "native, all, or a list of levels such as x86-64-v3")

# Sets `result` to the highest of the levels that is not above `limit`, or else to the lowest.
function(_opsmith_best_level levels limit result)
  list(GET levels 0 best)
  foreach(level IN LISTS levels)
    if(level STRLESS_EQUAL limit)
      set(best ${level})
    endif()
  endforeach()
  set(${result} ${best} PARENT_SCOPE)
endfunction()

function(_opsmith_choose_levels)
  set(known "")
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(known x86-64-v2 x86-64-v3 x86-64-v4)
    set(this_cpu -march=native)
  endif()
  execute_process(
    COMMAND ${CMAKE_CXX_COMPILER} ${this_cpu} -w -E -dM -x c++ ${OPSMITH_SDK_DIR}/opsmith/cpu_level.h
    OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "OPSMITH_CPU_LEVEL \"([^\"]+)\"" _ "${macros}")
  set(native ${CMAKE_MATCH_1})
  # An installed opsmith's archives can be linked only with code of their own level.
  if(_opsmith_installed_levels)
    _opsmith_best_level("${_opsmith_installed_levels}" ${native} installed)
    if(installed STRLESS native)
      set(native ${installed})
    endif()
  endif()

  set(levels "${OPSMITH_CPU_LEVEL}")
  if(levels STREQUAL "")
    set(levels "$ENV{OPSMITH_CPU_LEVEL}")
  endif()
  # A wheel may be handed to any machine.
  if(levels STREQUAL "" AND SKBUILD_STATE STREQUAL "wheel")
    set(levels all)
  endif()
  if(levels STREQUAL "all")
    set(levels "${known}")
  endif()
  if(levels MATCHES "^(native)?$")
    set(levels ${native})
  endif()
  string(REGEX MATCHALL "[^;, ]+" levels "${levels}")
  foreach(level IN LISTS levels)
    if(NOT (level IN_LIST known OR level STREQUAL native OR (known AND level STREQUAL "x86-64")))
      list(APPEND known ${native})
      list(REMOVE_DUPLICATES known)
      list(JOIN known ", " known)
      message(FATAL_ERROR "OPSMITH_CPU_LEVEL has '${level}', but must be native, all, or among ${known}")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES levels)
  list(SORT levels)
  _opsmith_best_level("${levels}" ${native} level)
  set(OPSMITH_LEVELS "${levels}" CACHE INTERNAL "")
  set(OPSMITH_LEVEL ${level} CACHE INTERNAL "")
endfunction()

_opsmith_choose_levels()

# Makes `target` a loader: see runtime/loader/pick.h.
function(_opsmith_make_loader target)
  list(JOIN OPSMITH_LEVELS "\",\"" levels)
  target_compile_definitions(${target} PRIVATE OPSMITH_LEVELS="${levels}")
  target_include_directories(${target} PRIVATE ${OPSMITH_ROOT}/runtime ${OPSMITH_SDK_DIR})
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  opsmith_set_flags(${target})
  if(OPSMITH_LEVEL MATCHES "^x86-64")
    target_compile_options(${target} PRIVATE -march=x86-64)
  endif()
endfunction()

# Gives one level's targets all that the project has given the ordinary ones.
function(_opsmith_copy_targets name level)
  foreach(suffix "" _objects)
    foreach(property SOURCES COMPILE_DEFINITIONS COMPILE_OPTIONS COMPILE_FEATURES CXX_EXTENSIONS
                     INCLUDE_DIRECTORIES PRECOMPILE_HEADERS LINK_LIBRARIES LINK_OPTIONS
                     LINK_DIRECTORIES INSTALL_RPATH INTERFACE_COMPILE_DEFINITIONS
                     INTERFACE_INCLUDE_DIRECTORIES INTERFACE_LINK_LIBRARIES INTERFACE_LINK_OPTIONS
                     INTERFACE_LINK_DIRECTORIES MANUALLY_ADDED_DEPENDENCIES)
      get_property(value TARGET ${name}${suffix} PROPERTY ${property})
      if(property STREQUAL "SOURCES" AND suffix)
        list(FILTER value EXCLUDE REGEX "\\.cu$")
      elseif(property STREQUAL "LINK_LIBRARIES")
        list(TRANSFORM value REPLACE "^${name}_objects$" ${name}_${level}_objects)
      endif()
      if(value STREQUAL "" OR NOT DEFINED value)
        continue()
      elseif(property STREQUAL "MANUALLY_ADDED_DEPENDENCIES")
        add_dependencies(${name}_${level}${suffix} ${value})
      else()
        set_property(TARGET ${name}_${level}${suffix} PROPERTY ${property} "${value}")
      endif()
    endforeach()
  endforeach()
  _opsmith_cuda_objects(${name} cuda_objects)
  target_sources(${name}_${level} PRIVATE ${cuda_objects})
endfunction()

# opsmith_install_library(<name> [DESTINATION <folder>])
#
# Installs the library's Python package, by default as <name>. Its libops.so is a loader, and the
# ops are in <level>/libops.so. Call it in the directory of opsmith_add_library.
function(opsmith_install_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "DESTINATION" "")
  if(arg_UNPARSED_ARGUMENTS OR NOT TARGET ${name}_objects)
    message(FATAL_ERROR "usage: opsmith_install_library(<name of a library> [DESTINATION <folder>])")
  endif()
  if(NOT arg_DESTINATION)
    set(arg_DESTINATION ${name})
  endif()
  get_target_property(package ${name} LIBRARY_OUTPUT_DIRECTORY)
  install(DIRECTORY ${package}/ DESTINATION ${arg_DESTINATION} FILES_MATCHING
          PATTERN *.py PATTERN *.pyi PATTERN py.typed PATTERN __pycache__ EXCLUDE)

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}_levels)
  add_library(${name}_loader MODULE ${OPSMITH_ROOT}/runtime/loader/library.cc)
  _opsmith_make_loader(${name}_loader)
  _opsmith_export_entry_only(${name}_loader)
  target_compile_definitions(${name}_loader PRIVATE OPSMITH_NAME="${name}")
  set_target_properties(${name}_loader PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} OUTPUT_NAME ops)
  add_dependencies(${name} ${name}_loader)
  install(TARGETS ${name}_loader LIBRARY DESTINATION ${arg_DESTINATION})

  foreach(level IN LISTS OPSMITH_LEVELS)
    set(target ${name})
    if(NOT level STREQUAL OPSMITH_LEVEL)
      set(target ${name}_${level})
      add_library(${target}_objects OBJECT)
      add_library(${target} SHARED)
      set_target_properties(${target} ${target}_objects PROPERTIES OPSMITH_LEVEL ${level})
      set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}/${level} OUTPUT_NAME ops)
      cmake_language(EVAL CODE "cmake_language(DEFER CALL _opsmith_copy_targets ${name} ${level})")
    endif()
    install(TARGETS ${target} LIBRARY DESTINATION ${arg_DESTINATION}/${level})
  endforeach()
endfunction()

# The objects of a library's .cu files, which are the same at every level.
function(_opsmith_cuda_objects name result)
  set(${result} "$<FILTER:$<TARGET_OBJECTS:${name}_objects>,INCLUDE,[.]cu[.]o$>" PARENT_SCOPE)
endfunction()
