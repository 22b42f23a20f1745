// Vectors of eight floats. Every build uses AVX2 for floats, whose speed is bound by memory.
#pragma once

#include <immintrin.h>

#include "engine.h"

namespace floats {

using engine::dim_t;
using Vector = __m256;
constexpr dim_t WIDTH = 8;

inline Vector all(float value) { return _mm256_set1_ps(value); }
inline Vector load(const float* from) { return _mm256_loadu_ps(from); }
inline void store(float* to, Vector values) { _mm256_storeu_ps(to, values); }

inline __m256i first_lanes(dim_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(int(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

// For the end of a row: `count` is below WIDTH, and no memory beyond it is touched.
inline Vector load_first(const float* from, dim_t count, float filler) {
  const __m256i lanes = first_lanes(count);
  return _mm256_blendv_ps(all(filler), _mm256_maskload_ps(from, lanes), _mm256_castsi256_ps(lanes));
}
inline void store_first(float* to, Vector values, dim_t count) {
  for (dim_t lane = 0; lane < count; ++lane) to[lane] = values[lane];  // AMD masks stores slowly.
}

inline float sum_of(Vector v) {
  v += _mm256_permute2f128_ps(v, v, 1);
  return (v[0] + v[1]) + (v[2] + v[3]);
}
inline float max_of(Vector v) {
  v = _mm256_max_ps(v, _mm256_permute2f128_ps(v, v, 1));
  return std::max(std::max(v[0], v[1]), std::max(v[2], v[3]));
}

// e^x for x <= 0, to about one part in ten million. Below e^-87 it gives zero.
inline Vector exp_of_negative(Vector x) {
  const Vector in_range = _mm256_cmp_ps(x, all(-87), _CMP_NLT_UQ);
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n, and leaves it in the lowest bits.
  const Vector rounder = all(12582912 + 127);
  const Vector shifted = _mm256_fmadd_ps(x, all(1.44269504f), rounder), n = shifted - rounder;
  const Vector r =
      _mm256_fmadd_ps(n, all(2.12194440e-4f), _mm256_fmadd_ps(n, all(-0.693359375f), x));
  Vector series = all(1.f / 720);
  for (const float term : {1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1.f, 1.f})
    series = _mm256_fmadd_ps(series, r, all(term));
  const Vector two_to_n = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(shifted), 23));
  return _mm256_and_ps(series * two_to_n, in_range);
}

}  // namespace floats
