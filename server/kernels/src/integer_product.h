// C = A * B^T + offsets, for unsigned bytes A (activations plus 128) and signed bytes B (weights).
// Each result is a dot product of two rows as they are stored, so nothing is packed or kept.
#pragma once

#include <immintrin.h>

#include "engine.h"

namespace integer_product {

using engine::CACHE_LINE, engine::ceil_divide, engine::dim_t;

// Beyond MAX_ROWS rows of A, the engine's packing of the weights pays for itself.
// Without VNNI, each pair of products saturates at 16 bits. It does so in the engine too.
#ifdef WITH_AVX512
using Vector = __m512i;
// With the intrinsics' own type, GCC would copy every sum twice in each step.
using Sums = int32_t __attribute__((vector_size(64)));
constexpr int TILE_ROWS = 4;
constexpr dim_t MAX_ROWS = 64;

inline Vector load(const void* from) { return _mm512_loadu_si512(from); }
inline void add_products(Sums& sums, Vector a, Vector b) {
#ifdef WITH_VNNI
  sums = Sums(_mm512_dpbusd_epi32(Vector(sums), a, b));
#else
  const Vector pairs = _mm512_maddubs_epi16(a, b);
  sums += Sums(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
#endif
}
inline __m256i fold(Sums sums) {
  // The unmasked forms trip a false warning in GCC 12's own header.
  return _mm256_add_epi32(_mm512_maskz_extracti64x4_epi64(0xf, Vector(sums), 0),
                          _mm512_maskz_extracti64x4_epi64(0xf, Vector(sums), 1));
}
#else
using Vector = __m256i;
using Sums = Vector;
constexpr int TILE_ROWS = 2;
constexpr dim_t MAX_ROWS = 128;

inline Vector load(const void* at) { return _mm256_loadu_si256(static_cast<const Vector*>(at)); }
// From intrinsics, GCC loads each operand twice and copies every sum, which costs a quarter.
inline void add_products(Sums& sums, Vector a, Vector b) {
  Vector pairs;
  asm("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
      : "+x"(sums), "=&x"(pairs)
      : "x"(a), "x"(b), "x"(_mm256_set1_epi16(1)));
}
inline __m256i fold(Sums sums) { return sums; }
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

// The four vectors' sums across their lanes.
inline __m128i totals(const Sums (&sums)[TILE_COLUMNS]) {
  const auto add_neighbours = [](__m256i x, __m256i y) {
    return _mm256_add_epi32(_mm256_unpacklo_epi32(x, y), _mm256_unpackhi_epi32(x, y));
  };
  const __m256i left = add_neighbours(fold(sums[0]), fold(sums[1]));
  const __m256i right = add_neighbours(fold(sums[2]), fold(sums[3]));
  const __m256i halves =
      _mm256_add_epi32(_mm256_unpacklo_epi64(left, right), _mm256_unpackhi_epi64(left, right));
  return _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
}

// ROWS rows of one block. Each step also fetches `ahead` bytes of the next block's weights, in
// LINES cache lines. Not inlined, so that its loops have the registers to themselves.
template <int ROWS, int LINES>
[[gnu::noinline]] void strip(const Product& p, dim_t row, dim_t column, dim_t ahead) {
  const dim_t n = p.n, k = p.k;
  const uint8_t* a = p.a + row * k;
  const int8_t* b = p.b + column * k;
  const int32_t* offsets = p.offsets + column;
  int32_t* c = p.c + row * n + column;
  const dim_t steps = BLOCK_COLUMNS / TILE_COLUMNS * k / STEP;
  dim_t fetched = BLOCK_COLUMNS * k + row / TILE_ROWS * steps * ahead;
  for (int i = 0; i < ROWS; ++i) engine::prefetch(c + i * n, CACHE_LINE);

  for (dim_t first = 0; first < BLOCK_COLUMNS; first += TILE_COLUMNS) {
    Sums sums[ROWS][TILE_COLUMNS] = {};
    dim_t at = 0;
    do {
      for (int line = 0; line < LINES; ++line) engine::prefetch(b, fetched + line * CACHE_LINE);
      fetched += ahead;
      Vector x[ROWS];
      for (int i = 0; i < ROWS; ++i) x[i] = load(a + i * k + at);
      for (int j = 0; j < TILE_COLUMNS; ++j) {
        const Vector weights = load(b + (first + j) * k + at);
        for (int i = 0; i < ROWS; ++i) add_products(sums[i][j], x[i], weights);
      }
    } while ((at += STEP) < k);

    const __m128i added = _mm_loadu_si128(reinterpret_cast<const __m128i*>(offsets + first));
#pragma GCC unroll 4
    for (int i = 0; i < ROWS; ++i)
      _mm_storeu_si128(reinterpret_cast<__m128i*>(c + i * n + first),
                       _mm_add_epi32(totals(sums[i]), added));
  }
}

// One block, from `row` down.
template <int ROWS = TILE_ROWS>
inline void block(const Product& p, dim_t row, dim_t column, dim_t ahead) {
  constexpr int ALL_LINES = TILE_COLUMNS * STEP / CACHE_LINE;
  const auto run_strip = ahead > CACHE_LINE ? strip<ROWS, ALL_LINES> : strip<ROWS, 1>;
  for (; row + ROWS <= p.m; row += ROWS) run_strip(p, row, column, ahead);
  if constexpr (ROWS > 1) block<ROWS - 1>(p, row, column, ahead);
}

inline bool suits(const Product& p) {
  return p.m > 0 && p.m <= MAX_ROWS && p.n >= BLOCK_COLUMNS && p.k > 0 && p.k % STEP == 0;
}

inline void run(const Product& p) {
  // The strips share the fetching of the next block, so that memory and arithmetic overlap.
  const dim_t ahead = ceil_divide(TILE_COLUMNS * STEP, ceil_divide(p.m, TILE_ROWS));
  const dim_t whole = p.n / BLOCK_COLUMNS, all = ceil_divide(p.n, BLOCK_COLUMNS);
  engine::parallel_for(whole, 4, [&](dim_t begin, dim_t end) {
    // A last, partial block is moved back over the one before it, which the same thread computes.
    for (dim_t index = begin; index < (end == whole ? all : end); ++index)
      block(p, 0, std::min(index * BLOCK_COLUMNS, p.n - BLOCK_COLUMNS), ahead);
  });
}

}  // namespace integer_product
