// Saved models and checkpoints. Each is a folder with a program and its weights.
//
// A save replaces an earlier one atomically. A load that is refused leaves the executor as it was.
// No run of the executor comes between the first value that either copies and the last.
#pragma once

#include <filesystem>

#include "program/executor.h"

namespace opsmith {

struct Model {
  Program program;
  Names feeds;    // Its data variables, in the order that they were declared.
  Names fetches;  // As they were given to `save_model`. A checkpoint has none.
};

// Saves the part of the program that computes `fetch`. Unless `for_inference`, it may hold
// gradients, and its ops stay in training mode.
void save_model(const std::filesystem::path& folder, const Program& program, Executor& executor,
                const Names& fetch, bool for_inference = true);

// Gives the saved program, whose ops must be registered, and puts its weights in `executor`. They
// belong to this program alone, so models that use the same names can share an executor.
Model load_model(const std::filesystem::path& folder, Executor& executor);

// Saves the whole program, and every parameter, state and random counter. `extra` is JSON.
void save_checkpoint(const std::filesystem::path& folder, const Program& program,
                     Executor& executor, const std::string& extra = {});

// Sets the persistent variables of a program that was built again, by name, and returns `extra`.
// If `strict`, the save must have just those variables, and the op versions that are loaded.
std::string load_checkpoint(const std::filesystem::path& folder, const Program& program,
                            Executor& executor, bool strict = true);

}  // namespace opsmith
