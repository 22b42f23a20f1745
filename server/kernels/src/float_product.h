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
constexpr dim_t MAX_ROWS = 64;
constexpr uintptr_t PREFETCH_BYTES = 2048;

inline void prefetch_beyond(const float* at) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(at) + PREFETCH_BYTES));
}

// Four columns of A * B^T, as dot products of rows. At the edge, B's last row stands in.
template <int ROWS>
inline void dot_products(const Product& p, dim_t row, dim_t column) {
  const dim_t columns = std::min<dim_t>(4, p.n - column);
  const float* b[4];
  for (int j = 0; j < 4; ++j) b[j] = p.b + (column + std::min<dim_t>(j, columns - 1)) * p.ldb;
  for (; row + ROWS <= p.m; row += ROWS) {
    Vector sums[ROWS][4] = {};
    for (dim_t at = 0; at < p.k; at += WIDTH) {
      prefetch_beyond(b[0] + 4 * at);
      prefetch_beyond(b[0] + 4 * at + 2 * WIDTH);
      for (int j = 0; j < 4; ++j)
        for (int i = 0; i < ROWS; ++i)
          sums[i][j] = _mm256_fmadd_ps(load(p.a + (row + i) * p.lda + at), load(b[j] + at), sums[i][j]);
    }
    for (int i = 0; i < ROWS; ++i) {
      Vector totals = _mm256_hadd_ps(_mm256_hadd_ps(sums[i][0], sums[i][1]),
                                     _mm256_hadd_ps(sums[i][2], sums[i][3]));
      totals = (totals + _mm256_permute2f128_ps(totals, totals, 1)) * p.alpha;
      float* c = p.c + (row + i) * p.ldc + column;
      if (columns == 4) _mm_storeu_ps(c, _mm256_castps256_ps128(totals));
      else store_first(c, totals, columns);
    }
  }
  if constexpr (ROWS > 1) dot_products<ROWS - 1>(p, row, column);
}

// A tile of A * B, as weighted sums of B's rows.
template <int ROWS, int VECTORS>
inline void weighted_sums(const Product& p, dim_t row, dim_t column) {
  Vector sums[ROWS][VECTORS] = {};
  for (dim_t at = 0; at < p.k; ++at) {
    const float* b = p.b + at * p.ldb + column;
    for (int j = 0; j < VECTORS; j += 2) prefetch_beyond(b + j * WIDTH);
    for (int i = 0; i < ROWS; ++i)
      for (int j = 0; j < VECTORS; ++j)
        sums[i][j] = _mm256_fmadd_ps(all(p.a[(row + i) * p.lda + at]), load(b + j * WIDTH), sums[i][j]);
  }
  for (int i = 0; i < ROWS; ++i)
    for (int j = 0; j < VECTORS; ++j)
      store(p.c + (row + i) * p.ldc + column + j * WIDTH, sums[i][j] * p.alpha);
}

// Fewer rows leave registers for wider tiles, and so for fewer passes over B.
template <int ROWS, int VECTORS>
inline void rows_of_weighted_sums(const Product& p, dim_t row) {
  for (; row + ROWS <= p.m; row += ROWS) {
    dim_t column = 0;
    for (; column + VECTORS * WIDTH <= p.n; column += VECTORS * WIDTH)
      weighted_sums<ROWS, VECTORS>(p, row, column);
    for (; column < p.n; column += WIDTH) weighted_sums<ROWS, 1>(p, row, column);
  }
  if constexpr (ROWS > 1) rows_of_weighted_sums<ROWS / 2, VECTORS * 2>(p, row);
}

inline bool suits(const Product& p) {
  return p.m <= MAX_ROWS && p.k > 0 && (p.transpose_b ? p.k : p.n) % WIDTH == 0;
}

inline void run(const Product& p) {
  if (!p.transpose_b) return rows_of_weighted_sums<4, 2>(p, 0);
  for (dim_t column = 0; column < p.n; column += 4) dot_products<2>(p, 0, column);
}

}  // namespace float_product
