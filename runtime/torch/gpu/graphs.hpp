// One model's CUDA graphs. They share a pool of memory, which holds their inputs, their outputs and
// all between, so a graph adds to it only what the earlier ones' blocks cannot hold. That is safe
// because they run in one stream at a time, and a replay's outputs are copied out before the next
// replay.
#pragma once

#include "runtime/torch/gpu/device.hpp"

#include <unordered_map>

namespace saccade {

class Graphs {
public:
    using Work = std::function<std::vector<NamedTensor>(const std::vector<at::Tensor> &inputs)>;

    // The caller holds an exclusive GpuLock.
    void capture(const engine_call &call, const Work &work);
    void clear();
    bool empty() const {
        return captured_.empty();
    }

    // For a run that succeeded without a graph.
    void count_eager_run(const engine_call &call);
    // Before a run. It takes its own GpuLock, and neither waits for that nor throws.
    void capture_if_recurring(const engine_call &call, const Work &work);

    // Nothing if no graph matches. The results are copies, so the next replay may be queued before
    // they have left the device.
    std::optional<std::vector<NamedTensor>> replay(const engine_call &call,
                                                   const std::vector<at::Tensor> &inputs);

private:
    struct Captured {
        std::shared_ptr<cuda_graph> graph;
        std::vector<at::Tensor> inputs; // these two borrow the pool's memory
        std::vector<NamedTensor> outputs;
        uint64_t last_call = 0;
    };

    bool has_room() const;
    auto least_recent() const;

    // Both by all that a graph fixes of a call.
    std::unordered_map<std::string, Captured> captured_;
    std::unordered_map<std::string, int> sightings_;
    uint64_t calls_ = 0;
    int failures_ = 0;        // of captures while serving
    int64_t grown_bytes_ = 0; // by those captures
};

} // namespace saccade
