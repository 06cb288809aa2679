// A caching allocator like libtorch's: blocks are cut from larger segments, serve only
// the stream or the graphs that they were made for, and are reused there at once.
#include "tests/cuda_sim/torch/api.hpp"

#include <c10/core/Allocator.h>

#include <map>
#include <mutex>

namespace {

constexpr size_t megabyte = 1 << 20;

struct Pool {
    int gpu;
    cudaStream_t stream;
    unsigned long long graphs; // the number of their pool, or 0
    bool small;
    bool operator==(const Pool &) const = default;
};

struct Block {
    size_t bytes;
    Pool pool;
    char *segment;
    size_t segment_bytes;
    bool free = true;
};

std::mutex mutex;
std::map<char *, Block> blocks;
std::map<unsigned long long, int> pool_users;
std::map<int, c10::cuda::CUDACachingAllocator::DeviceStats> statistics; // by GPU

size_t round_up(size_t bytes, size_t step) {
    return (bytes + step - 1) / step * step;
}

void free_segments() {
    std::erase_if(blocks, [](const auto &entry) {
        const Block &block = entry.second;
        bool unused = block.free && block.bytes == block.segment_bytes && !block.pool.graphs &&
                      block.pool.gpu == sim_current_gpu();
        if (unused) cudaFree(block.segment);
        if (unused)
            statistics[block.pool.gpu].reserved_bytes->current -= static_cast<int64_t>(block.bytes);
        return unused;
    });
}

auto add_segment(size_t bytes, const Pool &pool) {
    size_t size = round_up(bytes, (pool.small || bytes >= 10 * megabyte ? 2 : 20) * megabyte);
    void *memory = nullptr;
    if (cudaMalloc(&memory, size) != cudaSuccess) {
        if (!simulated::is_anyone_capturing()) free_segments();
        bool fits = cudaMalloc(&memory, size) == cudaSuccess;
        cudaGetLastError();
        TORCH_CHECK_WITH(OutOfMemoryError, fits, "CUDA out of memory. Tried to allocate ", bytes);
    }
    statistics[pool.gpu].reserved_bytes->current += static_cast<int64_t>(size);
    auto *segment = static_cast<char *>(memory);
    return blocks.emplace(segment, Block{size, pool, segment, size}).first;
}

void join_with_next(std::map<char *, Block>::iterator block) {
    auto next = std::next(block);
    if (next == blocks.end() || next->second.segment != block->second.segment ||
        !block->second.free || !next->second.free)
        return;
    block->second.bytes += next->second.bytes;
    blocks.erase(next);
}

struct TensorAllocator final : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
        namespace cache = c10::cuda::CUDACachingAllocator;
        void *memory = cache::raw_alloc_with_stream(bytes, simulated::current_stream());
        auto gpu = static_cast<c10::DeviceIndex>(sim_current_gpu());
        return {memory, memory, cache::raw_delete, c10::Device(c10::kCUDA, gpu)};
    }

    void copy_data(void * /*to*/, const void * /*from*/, size_t /*bytes*/) const override {
        sim_mistake("copy-on-write tensors are not simulated");
    }
} tensor_allocator;

REGISTER_ALLOCATOR(c10::DeviceType::CUDA, &tensor_allocator)

} // namespace

unsigned long long simulated::join_pool(unsigned long long number) {
    static unsigned long long last = 0;
    std::scoped_lock lock(mutex);
    if (number && !pool_users.contains(number)) sim_mistake("a pool was shared after its end");
    if (!number) number = ++last;
    pool_users[number]++;
    return number;
}

void simulated::leave_pool(unsigned long long number) {
    std::scoped_lock lock(mutex);
    if (--pool_users[number] > 0) return;
    pool_users.erase(number);
    for (auto &[address, block] : blocks)
        if (block.pool.graphs == number) block.pool = {block.pool.gpu};
}

namespace c10::cuda::CUDACachingAllocator {

void *raw_alloc_with_stream(size_t bytes, cudaStream_t stream) {
    if (bytes == 0) return nullptr;
    bytes = round_up(bytes, 512);
    const at::cuda::CUDAGraph *graph = simulated::current_capture();
    Pool pool = {sim_current_gpu(), stream, graph ? graph->pool_number : 0, bytes <= megabyte};
    std::scoped_lock lock(mutex);
    auto best = blocks.end();
    for (auto each = blocks.begin(); each != blocks.end(); each++)
        if (each->second.free && each->second.pool == pool && each->second.bytes >= bytes &&
            (best == blocks.end() || each->second.bytes < best->second.bytes))
            best = each;
    if (best == blocks.end()) best = add_segment(bytes, pool);
    Block rest = best->second;
    rest.bytes -= bytes;
    if (rest.bytes > 0) blocks.emplace(best->first + bytes, rest);
    best->second.bytes = bytes;
    best->second.free = false;
    auto &allocated = statistics[pool.gpu].allocated_bytes[0];
    allocated.current += static_cast<int64_t>(bytes);
    allocated.peak = std::max(allocated.peak, allocated.current);
    return best->first;
}

void raw_delete(void *memory) {
    if (!memory) return;
    std::scoped_lock lock(mutex);
    auto block = blocks.find(static_cast<char *>(memory));
    if (block == blocks.end() || block->second.free) sim_mistake("a block was freed twice");
    block->second.free = true;
    statistics[block->second.pool.gpu].allocated_bytes->current -=
        static_cast<int64_t>(block->second.bytes);
    join_with_next(block);
    if (block != blocks.begin()) join_with_next(std::prev(block));
}

DeviceStats getDeviceStats(DeviceIndex index) {
    std::scoped_lock lock(mutex);
    return statistics[index];
}

void resetPeakStats(DeviceIndex index) {
    std::scoped_lock lock(mutex);
    statistics[index].allocated_bytes->peak = statistics[index].allocated_bytes->current;
}

void emptyCache() {
    if (sim_thread_serves()) sim_mistake("the cache was emptied while serving");
    if (simulated::is_anyone_capturing()) sim_mistake("the cache was emptied during a capture");
    std::scoped_lock lock(mutex);
    free_segments();
}

} // namespace c10::cuda::CUDACachingAllocator
