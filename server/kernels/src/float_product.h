// C = alpha * A * B or alpha * A * B^T in floats: attention, and the layers of a float32 model.
#pragma once

#include "floats.h"

namespace float_product {

using namespace floats;

struct Product {
  bool transpose_b;
  dim_t m, n, k;
  float alpha;
  const float* a;
  dim_t lda;
  const float* b;
  dim_t ldb;
  float* c;
  dim_t ldc;
};

// With more rows, the engine's packing pays for itself.
constexpr dim_t MAX_ROWS = 16;
// Rows of B that every tile of weighted sums uses before the next are read: 8 KB of a head.
constexpr dim_t CHUNK_ROWS = 32;

inline void prefetch_beyond(const float* at, dim_t count) {
  engine::prefetch(at, count * sizeof(float));
}

// The four vectors' sums across their lanes. AMD's horizontal additions are slower than this.
inline __m128 totals(const Vector (&sums)[4]) {
  const Vector left = _mm256_unpacklo_ps(sums[0], sums[1]) + _mm256_unpackhi_ps(sums[0], sums[1]);
  const Vector right = _mm256_unpacklo_ps(sums[2], sums[3]) + _mm256_unpackhi_ps(sums[2], sums[3]);
  const Vector halves = _mm256_shuffle_ps(left, right, 0x44) + _mm256_shuffle_ps(left, right, 0xee);
  return _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1);
}

// Four columns of A * B^T from `row` down, as dot products. At the edge, B's last row repeats.
template <int ROWS>
inline void dot_products(const Product p, dim_t row, dim_t column) {
  const dim_t columns = std::min<dim_t>(4, p.n - column);
  const float* b[4];
  for (int j = 0; j < 4; ++j) b[j] = p.b + (column + std::min<dim_t>(j, columns - 1)) * p.ldb;
  for (; row + ROWS <= p.m; row += ROWS) {
    Vector sums[ROWS][4] = {};
    dim_t at = 0;
    do {
      prefetch_beyond(b[0], 4 * at + 512);
      prefetch_beyond(b[0], 4 * at + 512 + 2 * WIDTH);
      for (int i = 0; i < ROWS; ++i) {
        const Vector x = load(p.a + (row + i) * p.lda + at);
        for (int j = 0; j < 4; ++j) sums[i][j] = _mm256_fmadd_ps(x, load(b[j] + at), sums[i][j]);
      }
    } while ((at += WIDTH) < p.k);
#pragma GCC unroll 2
    for (int i = 0; i < ROWS; ++i) {
      const __m128 results = totals(sums[i]) * p.alpha;
      float* c = p.c + (row + i) * p.ldc + column;
      if (columns == 4)
        _mm_storeu_ps(c, results);
      else
        store_first(c, _mm256_castps128_ps256(results), columns);
    }
  }
  if constexpr (ROWS > 1) dot_products<ROWS - 1>(p, row, column);
}

// A tile of A * B, as weighted sums of the chunk of B's rows that starts at `first`.
template <int ROWS, int VECTORS>
inline void weighted_sums(const Product p, dim_t row, dim_t column, dim_t first) {
  Vector sums[ROWS][VECTORS] = {};
  const dim_t end = std::min(first + CHUNK_ROWS, p.k);
  dim_t at = first;
  do {
    const float* b = p.b + at * p.ldb + column;
    for (int j = 0; j < VECTORS; j += 2) prefetch_beyond(b, CHUNK_ROWS * p.ldb + j * WIDTH);
    for (int i = 0; i < ROWS; ++i) {
      const Vector weight = all(p.a[(row + i) * p.lda + at]);
      for (int j = 0; j < VECTORS; ++j)
        sums[i][j] = _mm256_fmadd_ps(weight, load(b + j * WIDTH), sums[i][j]);
    }
  } while (++at < end);
#pragma GCC unroll 4
  for (int i = 0; i < ROWS; ++i)
#pragma GCC unroll 8
    for (int j = 0; j < VECTORS; ++j) {
      float* c = p.c + (row + i) * p.ldc + column + j * WIDTH;
      store(c, _mm256_fmadd_ps(sums[i][j], all(p.alpha), first ? load(c) : all(0)));
    }
}

// Fewer rows leave registers for wider tiles.
template <int ROWS, int VECTORS>
inline void rows_of_weighted_sums(const Product& p, dim_t row, dim_t first) {
  for (; row + ROWS <= p.m; row += ROWS) {
    dim_t column = 0;
    for (; column + VECTORS * WIDTH <= p.n; column += VECTORS * WIDTH)
      weighted_sums<ROWS, VECTORS>(p, row, column, first);
    for (; column < p.n; column += WIDTH) weighted_sums<ROWS, 1>(p, row, column, first);
  }
  if constexpr (ROWS > 1) rows_of_weighted_sums<ROWS / 2, VECTORS * 2>(p, row, first);
}

inline bool suits(const Product& p) {
  return p.m <= MAX_ROWS && p.k > 0 && (p.transpose_b ? p.k : p.n) % WIDTH == 0;
}

inline void run(const Product& p) {
  if (p.transpose_b)
    for (dim_t column = 0; column < p.n; column += 4) dot_products<2>(p, 0, column);
  else
    for (dim_t first = 0; first < p.k; first += CHUNK_ROWS)
      rows_of_weighted_sums<4, 2>(p, 0, first);
}

}  // namespace float_product
