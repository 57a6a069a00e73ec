find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS binding/*.cc)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN opsmith ${binding_sources})
target_link_libraries(_core PRIVATE opsmith::program Python::NumPy)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
get_target_property(eigen_include Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
set_source_files_properties(binding/module.cc PROPERTIES
                            COMPILE_DEFINITIONS OPSMITH_EIGEN_INCLUDE="${eigen_include}")
set_source_files_properties(binding/cuda.cc PROPERTIES
                            COMPILE_DEFINITIONS OPSMITH_CUDA_COMPILER="${OPSMITH_CUDA_COMPILER}")
opsmith_set_flags(_core)

install(TARGETS _core LIBRARY DESTINATION opsmith)
install(DIRECTORY ${CMAKE_BINARY_DIR}/python/opsmith/ DESTINATION opsmith/ops)
# An editable install reads these from the checkout.
if(NOT SKBUILD_STATE STREQUAL "editable")
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/opdefs ${PROJECT_SOURCE_DIR}/cmake
          DESTINATION opsmith/share PATTERN __pycache__ EXCLUDE)
  install(DIRECTORY ${OPSMITH_SDK_DIR} DESTINATION opsmith/share/runtime)
endif()
