// C = A * B^T + offsets, for unsigned bytes A (activations) and signed bytes B (weights).
// Each result is a dot product of two rows as they are stored, so nothing is packed or kept.
#pragma once

#include <immintrin.h>

#include "engine.h"

namespace integer_product {

using engine::dim_t;

// Without VNNI, each pair of products saturates at 16 bits. It does so in the engine too.
#ifdef WITH_AVX512
using Vector = __m512i;
constexpr int TILE_ROWS = 4;
// With more rows, the engine's packing of the weights pays for itself.
constexpr dim_t MAX_ROWS = 64;

inline Vector load(const void* from) { return _mm512_loadu_si512(from); }
inline Vector add_products(Vector sums, Vector a, Vector b) {
#ifdef WITH_VNNI
  return _mm512_dpbusd_epi32(sums, a, b);
#else
  return _mm512_add_epi32(sums, _mm512_madd_epi16(_mm512_maddubs_epi16(a, b), _mm512_set1_epi16(1)));
#endif
}
inline __m256i fold(Vector sums) {
  // The unmasked forms trip a false warning in GCC 12's own header.
  return _mm256_add_epi32(_mm512_maskz_extracti64x4_epi64(0xf, sums, 0),
                          _mm512_maskz_extracti64x4_epi64(0xf, sums, 1));
}
#else
using Vector = __m256i;
constexpr int TILE_ROWS = 2;
constexpr dim_t MAX_ROWS = 64;

inline Vector load(const void* from) { return _mm256_loadu_si256(static_cast<const Vector*>(from)); }
inline Vector add_products(Vector sums, Vector a, Vector b) {
  return _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_maddubs_epi16(a, b), _mm256_set1_epi16(1)));
}
inline __m256i fold(Vector sums) { return sums; }
#endif

constexpr dim_t STEP = sizeof(Vector);
constexpr int TILE_COLUMNS = 4;
// A block of weights meets every row of A while it is in the cache. It fills a cache line of C.
constexpr dim_t BLOCK_COLUMNS = 16;

struct Product {
  dim_t m, n, k;
  const uint8_t* a;
  const int8_t* b;
  int32_t* c;
  const int32_t* offsets;
};

// Reads the next block of weights from memory, at the pace at which this one is used up.
struct Prefetcher {
  uintptr_t next, stride;

  void advance() {
    __builtin_prefetch(reinterpret_cast<const void*>(next));
    __builtin_prefetch(reinterpret_cast<const void*>(next + stride));
    next += 2 * stride;
  }
};

inline __m128i totals(const Vector (&sums)[TILE_COLUMNS]) {
  const __m256i halves = _mm256_hadd_epi32(_mm256_hadd_epi32(fold(sums[0]), fold(sums[1])),
                                           _mm256_hadd_epi32(fold(sums[2]), fold(sums[3])));
  return _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
}

template <int ROWS>
inline void tile(const Product& p, dim_t row, dim_t column, Prefetcher& prefetcher) {
  const dim_t k = p.k;
  const uint8_t* a = p.a + row * k;
  const int8_t* b = p.b + column * k;
  Vector sums[ROWS][TILE_COLUMNS] = {};
  for (dim_t at = 0; at < k; at += STEP) {
    prefetcher.advance();
    for (int j = 0; j < TILE_COLUMNS; ++j)
      for (int i = 0; i < ROWS; ++i)
        sums[i][j] = add_products(sums[i][j], load(a + i * k + at), load(b + j * k + at));
  }
  const __m128i offsets = _mm_loadu_si128(reinterpret_cast<const __m128i*>(p.offsets + column));
  for (int i = 0; i < ROWS; ++i)
    _mm_storeu_si128(reinterpret_cast<__m128i*>(p.c + (row + i) * p.n + column),
                     _mm_add_epi32(totals(sums[i]), offsets));
}

template <int ROWS = TILE_ROWS>
inline void block(const Product& p, dim_t row, dim_t column, Prefetcher& prefetcher) {
  for (; row + ROWS <= p.m; row += ROWS)
    for (dim_t j = 0; j < BLOCK_COLUMNS; j += TILE_COLUMNS)
      tile<ROWS>(p, row, column + j, prefetcher);
  if constexpr (ROWS > 1) block<ROWS - 1>(p, row, column, prefetcher);
}

inline bool suits(const Product& p) {
  return p.m > 0 && p.m <= MAX_ROWS && p.n >= BLOCK_COLUMNS && p.k > 0 && p.k % STEP == 0;
}

inline void run(const Product& p) {
  const dim_t passes = (p.m + TILE_ROWS - 1) / TILE_ROWS, whole_blocks = p.n / BLOCK_COLUMNS;
  const auto run_block = [&](dim_t column) {
    Prefetcher prefetcher{reinterpret_cast<uintptr_t>(p.b + (column + BLOCK_COLUMNS) * p.k),
                          uintptr_t((TILE_COLUMNS * STEP / 2 + passes - 1) / passes)};
    block(p, 0, column, prefetcher);
  };
  engine::parallel_for(whole_blocks, 4, [&](dim_t begin, dim_t end) {
    for (dim_t index = begin; index < end; ++index) run_block(index * BLOCK_COLUMNS);
    // The last block overlaps the one before it, so the same thread computes both.
    if (end == whole_blocks && p.n % BLOCK_COLUMNS) run_block(p.n - BLOCK_COLUMNS);
  });
}

}  // namespace integer_product
