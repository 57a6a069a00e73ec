# The adapter finds PyTorch's functions when it is first used, so it builds without PyTorch.
if(TARGET _core)
  target_sources(_core PRIVATE boxed.cc call.cc shim.cc trampolines.cc)
  # Thousands of one-line functions: to optimise them would only double the time to compile.
  set_source_files_properties(trampolines.cc TARGET_DIRECTORY _core PROPERTIES COMPILE_OPTIONS -O0)
endif()
