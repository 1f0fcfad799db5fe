// All that a model without threads asks of Intel's library: memory for the table of its `profile` statements.

#include <cstdlib>

namespace tbb::detail::r1 {
void* allocate_memory(std::size_t size) { return std::malloc(size); }
void deallocate_memory(void* memory) { std::free(memory); }
}  // namespace tbb::detail::r1
