// Preloaded into a test's process, this makes one chosen call that changes the disk go wrong.
#include <dlfcn.h>
#include <sys/types.h>

#include <cerrno>
#include <csignal>

namespace {

int calls_left = -1;
bool kills = false;

template <typename Result, typename... Arguments>
Result forward(const char* name, Arguments... arguments) {
  if (calls_left >= 0 && calls_left-- == 0) {
    if (kills) raise(SIGKILL);
    errno = ENOSPC;
    return -1;
  }
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

// After `calls` more, the process is killed, or else the disk is full.
extern "C" void fail_after(int calls, bool kill) {
  calls_left = calls;
  kills = kill;
}

// They have other names here, so as not to clash with the declarations in system headers.
ssize_t faulty_write(int file, const void* data, size_t size) __asm__("write");
int faulty_fsync(int file) __asm__("fsync");
int faulty_rename(const char* from, const char* to) __asm__("rename");

ssize_t faulty_write(int file, const void* data, size_t size) {
  return forward<ssize_t>("write", file, data, size);
}
int faulty_fsync(int file) { return forward<int>("fsync", file); }
int faulty_rename(const char* from, const char* to) { return forward<int>("rename", from, to); }
