# Only the benchmark builds this.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
nanobind_add_module(from_cpp NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN opsmith_bench from_cpp.cc)
target_link_libraries(from_cpp PRIVATE opsmith::core opsmith_static)
target_link_options(from_cpp PRIVATE LINKER:--exclude-libs,ALL)
opsmith_set_flags(from_cpp)
