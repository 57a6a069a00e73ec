# The handler that XLA calls. It declares what it needs of XLA, so building it takes no JAX.
if(TARGET _core)
  target_sources(_core PRIVATE handler.cc site.cc threads.cc)
endif()
