// Less copying, and fewer page faults.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <vector>

#include "engine.h"

namespace memory {

using engine::dim_t;

// The engine frees and allocates buffers of tens of megabytes at every layer, and each 4 KB of a
// new one is a page fault. Only whole huge pages inside the buffer are asked for, so none is
// wasted.
inline void* prefer_huge_pages(void* buffer, size_t size) {
  constexpr uintptr_t HUGE_PAGE = 2 << 20;
  const uintptr_t start = reinterpret_cast<uintptr_t>(buffer);
  const uintptr_t begin = (start + HUGE_PAGE - 1) & -HUGE_PAGE, end = (start + size) & -HUGE_PAGE;
  if (size >= 2 * HUGE_PAGE) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
  return buffer;
}

// Makes row i what row sources[i] was. Most beams keep their place, and those are not copied.
inline void reorder_rows(char* data, dim_t count, dim_t row_bytes, const int32_t* sources) {
  // A row that is both read and overwritten is set aside first.
  std::vector<dim_t> slots(count, -1);
  dim_t slot_count = 0;
  for (dim_t row = 0; row < count; ++row) {
    const dim_t source = sources[row];
    if (source < row && sources[source] != source && slots[source] < 0)
      slots[source] = slot_count++;
  }
  const std::unique_ptr<char[]> aside(new char[slot_count * row_bytes]);
  // Threads share out the columns, since each row's turn depends on the rows before it.
  engine::parallel_for(row_bytes, 8192, [&](dim_t begin, dim_t end) {
    const auto in_data = [&](dim_t row) { return data + row * row_bytes + begin; };
    const auto in_slot = [&](dim_t row) { return &aside[slots[row] * row_bytes + begin]; };
    for (dim_t row = 0; row < count; ++row) {
      const dim_t source = sources[row];
      if (source == row) continue;
      if (slots[row] >= 0) std::memcpy(in_slot(row), in_data(row), end - begin);
      const bool was_set_aside = source < row && slots[source] >= 0;
      std::memcpy(in_data(row), was_set_aside ? in_slot(source) : in_data(source), end - begin);
    }
  });
}

}  // namespace memory
