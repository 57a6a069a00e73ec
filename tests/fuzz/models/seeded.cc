// Drives the target without libFuzzer: each file as it is, and then with COUNT seeded changes.
// Prints a line for each file: its outcome, and how many of the changes had each outcome.
#include <array>
#include <iostream>

#include "mutate.h"
#include "program/file.h"
#include "target.h"

int main(int argc, char** argv) try {
  using namespace opsmith;
  enforce(argc >= 3, "usage: fuzz_models_seeded COUNT FILE...");
  for (int i = 2; i < argc; ++i) {
    const File file = File::open(argv[i]);
    const std::string bytes = file.read(0, file.size());
    std::array<int, 3> counts{};
    for (unsigned seed = 0; seed < std::stoul(argv[1]); ++seed) {
      ++counts.at(static_cast<int>(fuzz::try_input(fuzz::mutate(bytes, seed))));
    }
    std::cout << cat(static_cast<int>(fuzz::try_input(bytes)), " ", counts[0], " ", counts[1], " ",
                     counts[2], "\n");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
