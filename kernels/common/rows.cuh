// Shares out the rows of a matrix among threads, for kernels that must first look up where each row
// comes from.
#pragma once

#include "opsmith/cuda/context.h"
#include "opsmith/cuda/vec.h"

namespace opsmith::kernels {

// A row goes to a team of threads. Each takes up to kEach items, which pay for its look-up.
struct RowTeams {
  static constexpr int kEach = 4;

  RowTeams(Index rows, Index count)
      : items(count),
        team(cuda::divisor(most(least(most(count, 1), 8), ceil_div(count, kEach)))),
        threads(count == 0 ? 0 : rows * team.value) {}

  Index items;
  OpsmithDivisor team;
  Index threads;
};

template <int kBytes>
using Chunk = cuda::Bits<(kBytes < 4 ? kBytes : 4), (kBytes < 4 ? 1 : kBytes / 4)>;

inline std::uintptr_t address_of(const void* data) {
  return reinterpret_cast<std::uintptr_t>(data);
}

// Calls body(chunk) with the widest Chunk that divides `bits`: some addresses and sizes, or-ed.
template <typename Body>
void with_chunk(std::uintptr_t bits, const Body& body) {
  if (bits % 16 == 0) return body(Chunk<16>{});
  if (bits % 4 == 0) return body(Chunk<4>{});
  bits % 2 == 0 ? body(Chunk<2>{}) : body(Chunk<1>{});
}

// Calls body.template operator()<N>() with the most lanes that rows of `width` at `data` allow.
template <typename T, typename Body>
void with_lanes(Index width, std::initializer_list<const T*> data, const Body& body) {
  constexpr int kN = cuda::kLanes<T>;
  bool whole = width % kN == 0;
  for (const T* each : data) whole = whole && cuda::is_aligned<kN>(each);
  whole ? body.template operator()<kN>() : body.template operator()<1>();
}

// A null source stands for zeros, and a null target for a row that is not wanted.
struct RowMove {
  const char* source;
  char* target;
};

template <typename C, typename Locate>
struct CopyRows {
  RowTeams teams;
  Locate locate;

  __device__ void operator()(Index row) const {
    const Index first = cuda::take_remainder(row, teams.team);
    const RowMove move = locate(row);
    if (move.target == nullptr) return;
    C chunks[RowTeams::kEach] = {};
    OPSMITH_UNROLL()
    for (int i = 0; i < RowTeams::kEach; ++i) {
      const Index at = first + i * teams.team.value;
      if (at < teams.items && move.source != nullptr)
        chunks[i] = reinterpret_cast<const C*>(move.source)[at];
    }
    OPSMITH_UNROLL()
    for (int i = 0; i < RowTeams::kEach; ++i) {
      const Index at = first + i * teams.team.value;
      if (at < teams.items) reinterpret_cast<C*>(move.target)[at] = chunks[i];
    }
  }
};

// Makes the RowMove that locate(row) gives for each row. Those rows lie in the dense `tensors`.
template <typename Locate>
void copy_rows(const CudaContext& ctx, Index rows, Index bytes,
               std::initializer_list<const void*> tensors, const Locate& locate) {
  auto bits = static_cast<std::uintptr_t>(bytes);
  for (const void* data : tensors) bits |= address_of(data);
  with_chunk(bits, [&]<typename C>(C /*unused*/) {
    const RowTeams teams(rows, bytes / Index{sizeof(C)});
    ctx.for_each(teams.threads, CopyRows<C, Locate>{teams, locate});
  });
}

// The elements of a tensor as bytes; null if it has none.
template <typename T>
char* bytes_of(const View<T>& view) {
  return view ? static_cast<char*>(view.tensor().data) : nullptr;
}

}  // namespace opsmith::kernels
