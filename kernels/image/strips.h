// Moves the short, strided rows of images. Each row is cut into the widest vectors that fit it,
// and the last overlaps the one before, so that nothing outside a row is touched.
#pragma once

#include "common/vectors.h"

namespace opsmith::kernels {

// Stands for a step between elements that is known only at run time.
inline constexpr int kAnyStep = 0;

// Calls body.operator()<N, kStep>() for the widest N, up to kMost, that `width` fills.
template <int kMost, typename Body>
OPSMITH_INLINE void with_strip(Index width, Index step, const Body& body) {
  if constexpr (kMost == 1) {
    body.template operator()<1, kAnyStep>();
  } else if (width < kMost) {
    with_strip<(kMost > 4 ? kMost / 2 : 1)>(width, step, body);
  } else if (step == 1) {
    body.template operator()<kMost, 1>();
  } else if (step == 2) {
    body.template operator()<kMost, 2>();
  } else {
    body.template operator()<kMost, kAnyStep>();
  }
}

// Every other one of 2N - 1 elements lies in a vector at 0 or in one at N - 1.
template <int N>
constexpr int gathered_lane(int i) {
  return 2 * i < N ? 2 * i : 2 * i + 1;
}

// The way back, for each of those two vectors. Lane N is a zero.
template <int N, int kHalf>
constexpr int scattered_lane(int i) {
  const int element = kHalf * (N - 1) + i;
  return element % 2 == 0 ? element / 2 : N;
}

// N elements that lie `step` apart.
template <int N, int kStep, typename T>
OPSMITH_INLINE simd::Vec<Acc<T>, N> load_every(const T* from, Index step) {
  using V = simd::Vec<Acc<T>, N>;
  if constexpr (kStep == 1) {
    return simd::load<N>(from);
  } else if constexpr (kStep == 2) {
    return shuffle<gathered_lane<N>>(simd::load<N>(from), simd::load<N>(from + N - 1));
  } else {
    return [&]<int... Is>(simd::detail::Indices<Is...>) {
      return V::from_raw(typename V::Raw{static_cast<Acc<T>>(from[Is * step])...});
    }
    (simd::detail::MakeIndices<N>{});
  }
}

// One level of repetition, with its stride on either side.
struct Repeat {
  Index count = 1;
  Index to = 0;
  Index from = 0;
};

// Rows of `width` elements, which lie `step` apart in the image and are adjacent outside it.
struct Strips {
  Index width;
  Index step = 1;
  Repeat outer = {};
  Repeat inner = {};

  Strips reversed() const {
    return {width, step, {outer.count, outer.from, outer.to}, {inner.count, inner.from, inner.to}};
  }

  // Calls put(to, column, get(to, from, column)) along each row. The last vector is got before
  // any is put, so `get` may read `to`.
  template <int N, typename To, typename From, typename Get, typename Put>
  OPSMITH_INLINE void each(To* to, const From* from, const Get& get, const Put& put) const {
    const Index last = width - N;
    for (Index i = 0; i < outer.count; ++i) {
      for (Index j = 0; j < inner.count; ++j) {
        To* target = to + i * outer.to + j * inner.to;
        const From* source = from + i * outer.from + j * inner.from;
        const auto end = get(target, source, last);
        for (Index at = 0; at < last; at += N) put(target, at, get(target, source, at));
        put(target, last, end);
      }
    }
  }
};

// The step is that of `from`.
template <typename To, typename From>
[[gnu::noinline, gnu::flatten]] void copy_strips(To* to, const From* from, const Strips strips) {
  if (strips.width <= 0) return;
  with_strip<simd::kLanes<From>>(strips.width, strips.step, [&]<int N, int kStep>() {
    const Index step = kStep == kAnyStep ? strips.step : kStep;
    const auto get = [=](To* /*target*/, const From* source, Index at) {
      if constexpr (N == 1) {
        return static_cast<Acc<From>>(source[at * step]);
      } else {
        return load_every<N, kStep>(source + at * step, step);
      }
    };
    strips.each<N>(to, from, get, [](To* target, Index at, auto values) {
      if constexpr (N == 1) {
        target[at] = values;
      } else {
        simd::store(target + at, values);
      }
    });
  });
}

// Adds `from` to `to`, whose step it is.
template <typename A>
[[gnu::noinline, gnu::flatten]] void add_strips(A* to, const A* from, const Strips strips) {
  if (strips.width <= 0) return;
  with_strip<simd::kLanes<A>>(strips.width, strips.step, [&]<int N, int kStep>() {
    if constexpr (kStep == kAnyStep) {
      const Index step = strips.step;
      strips.each<1>(
          to, from,
          [step](A* target, const A* source, Index at) { return target[at * step] + source[at]; },
          [step](A* target, Index at, A sum) { target[at * step] = sum; });
    } else if constexpr (kStep == 1) {
      const auto get = [](A* target, const A* source, Index at) {
        return simd::load<N>(target + at) + simd::load<N>(source + at);
      };
      strips.each<N>(to, from, get,
                     [](A* target, Index at, auto sums) { simd::store(target + at, sums); });
    } else {
      using V = simd::Vec<A, N>;
      struct Pair {
        V front, back;
      };
      const auto get = [](A* target, const A* source, Index at) {
        const V terms = simd::load<N>(source + at);
        return Pair{
            simd::load<N>(target + 2 * at) + shuffle<scattered_lane<N, 0>>(terms, V(0)),
            simd::load<N>(target + 2 * at + N - 1) + shuffle<scattered_lane<N, 1>>(terms, V(0))};
      };
      strips.each<N>(to, from, get, [](A* target, Index at, const Pair& sums) {
        simd::store(target + 2 * at, sums.front);
        simd::store(target + 2 * at + N - 1, sums.back);
      });
    }
  });
}

// Sets `count` rows of `width` elements to one value.
template <typename A>
[[gnu::noinline, gnu::flatten]] void fill_strips(A* to, std::type_identity_t<A> value, Index width,
                                                 Index count = 1, Index stride = 0) {
  if (width == 1) {
    for (Index i = 0; i < count; ++i) to[i * stride] = value;
    return;
  }
  with_strip<simd::kLanes<A>>(width, /*step=*/1, [&]<int N, int kStep>() {
    const auto put = [](A* target, Index at, A same) {
      if constexpr (N == 1) {
        target[at] = same;
      } else {
        simd::store(target + at, simd::Vec<A, N>(same));
      }
    };
    const Strips strips{width, 1, {}, {count, stride}};
    strips.each<N>(
        to, to, [value](auto...) { return value; }, put);
  });
}

}  // namespace opsmith::kernels
