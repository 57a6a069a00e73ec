find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS binding/*.cc)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN opsmith ${binding_sources})
target_link_libraries(_core PRIVATE opsmith::program Python::NumPy)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
opsmith_set_flags(_core)
# As an RPATH, this also serves the libraries that are there, and comes before LD_LIBRARY_PATH.
set_target_properties(_core PROPERTIES INSTALL_RPATH [[$ORIGIN/../lib]])
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)

if(NOT OPSMITH_RUNTIME_ONLY)
  Python_add_library(_core_loader MODULE WITH_SOABI ../loader/module.cc)
  _opsmith_make_loader(_core_loader)
  set_target_properties(_core_loader PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY loader)
  add_dependencies(_core _core_loader)
endif()
