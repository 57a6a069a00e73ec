# In a project of your own, `add_subdirectory(path/to/opsmith)` gives these same targets to link.

# It names its ops, and takes only those out of the static archive.
add_executable(train train.cc)
target_link_libraries(train PRIVATE opsmith::program opsmith_static)

# It runs any model, so it loads the shared library of all built-in ops.
add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE opsmith::program)
target_compile_definitions(run_model PRIVATE BUILTIN_OPS="$<TARGET_FILE:opsmith>")
add_dependencies(run_model opsmith)

opsmith_set_flags(train)
opsmith_set_flags(run_model)
