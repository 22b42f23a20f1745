// Work on one row at a time: quantizing, softmax, and finding the best candidates.
#pragma once

#include <cmath>

#include "floats.h"

namespace rows {

using namespace floats;

// Calls work(row) for each row, on several threads if there is enough to do.
template <typename Work>
void for_each(dim_t count, dim_t length, const Work& work) {
  engine::parallel_for(count, 8192 / std::max<dim_t>(length, 1), [&](dim_t begin, dim_t end) {
    for (dim_t row = begin; row < end; ++row) work(row);
  });
}

// Four vectors: loops take them together, so that no instruction waits for the one before.
constexpr dim_t GROUP = 4 * WIDTH;

inline Vector max_of_group(const float* x) {
  return _mm256_max_ps(_mm256_max_ps(load(x), load(x + WIDTH)),
                       _mm256_max_ps(load(x + 2 * WIDTH), load(x + 3 * WIDTH)));
}

// Scales the largest magnitude to 127 and adds 128. `length` is a multiple of GROUP.
inline float quantize(const float* x, uint8_t* y, dim_t length) {
  Vector largest[4] = {};
  for (dim_t at = 0; at < length; at += GROUP)
    for (int j = 0; j < 4; ++j)
      largest[j] = _mm256_max_ps(largest[j], _mm256_andnot_ps(all(-0.f), load(x + at + j * WIDTH)));
  const float magnitude = max_of(max_of_group(reinterpret_cast<const float*>(largest)));
  const float scale = magnitude != 0 ? 127 / magnitude : 1;
  for (dim_t at = 0; at < length; at += GROUP) {
    __m256i words[4];
    for (int j = 0; j < 4; ++j)
      words[j] =
          _mm256_cvtps_epi32(_mm256_fmadd_ps(load(x + at + j * WIDTH), all(scale), all(128)));
    const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(words[0], words[1]),
                                              _mm256_packs_epi32(words[2], words[3]));
    // Packing interleaves the halves of its vectors.
    _mm256_storeu_si256(
        reinterpret_cast<__m256i*>(y + at),
        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }
  return scale;
}

inline float maximum(const float* x, dim_t length) {
  Vector best = all(-INFINITY);
  dim_t at = 0;
  for (; at + GROUP <= length; at += GROUP) best = _mm256_max_ps(best, max_of_group(x + at));
  for (; at + WIDTH <= length; at += WIDTH) best = _mm256_max_ps(best, load(x + at));
  return max_of(_mm256_max_ps(best, load_first(x + at, length - at, -INFINITY)));
}

// `y` may be `x`.
template <bool LOG>
void softmax(const float* x, float* y, dim_t length) {
  const dim_t tail = length % WIDTH, body = length - tail;
  const float top = maximum(x, length);
  const Vector last = load_first(x + body, tail, -INFINITY),
               last_powers = exp_of_negative(last - top);
  Vector sums = last_powers;
  for (dim_t at = 0; at < body; at += WIDTH) {
    const Vector powers = exp_of_negative(load(x + at) - top);
    if (!LOG) store(y + at, powers);
    sums += powers;
  }
  if (LOG) {
    const float shift = top + std::log(sum_of(sums));
    for (dim_t at = 0; at < body; at += WIDTH) store(y + at, load(x + at) - shift);
    store_first(y + body, last - shift, tail);
  } else {
    const float scale = 1 / sum_of(sums);
    for (dim_t at = 0; at < body; at += WIDTH) store(y + at, load(y + at) * scale);
    store_first(y + body, last_powers * scale, tail);
  }
}

// Keeping the candidates in order costs up to k steps for each.
constexpr dim_t MAX_CANDIDATES = 32;

// The k largest values and their places, largest first. Among equals, the earliest wins.
inline void top_k(const float* x, dim_t length, dim_t k, float* values, int32_t* places) {
  const auto insert = [&](dim_t place, dim_t rank) {
    for (; rank > 0 && x[place] > values[rank - 1]; --rank) {
      values[rank] = values[rank - 1];
      places[rank] = places[rank - 1];
    }
    values[rank] = x[place];
    places[rank] = int32_t(place);
  };
  for (dim_t place = 0; place < k; ++place) insert(place, place);
  for (dim_t at = k; at < length; at += GROUP) {
    if (at + GROUP <= length &&
        !_mm256_movemask_ps(_mm256_cmp_ps(max_of_group(x + at), all(values[k - 1]), _CMP_GT_OQ)))
      continue;
    for (dim_t place = at; place < std::min(at + GROUP, length); ++place)
      if (x[place] > values[k - 1]) insert(place, k - 1);
  }
}

}  // namespace rows
