#include "runtime/torch/team.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>

#ifndef _OPENMP
#error "without OpenMP, at::parallel_for is silently serial"
#endif

// ThreadSanitizer cannot see the barriers inside OpenMP's runtime, so they are declared to it.
#ifdef ANNOTATE_FOR_TSAN
#include <sanitizer/tsan_interface.h>
#define HAPPENS_BEFORE(address) __tsan_release(address)
#define HAPPENS_AFTER(address) __tsan_acquire(address)
#else
#define HAPPENS_BEFORE(address) (void)(address)
#define HAPPENS_AFTER(address) (void)(address)
#endif

namespace saccade {
namespace {

thread_local const team_yield *own_yield;

void run_on_team(int threads, void (*work)(void *, int), void *context) {
    char fork = 0;
    char join = 0;
    HAPPENS_BEFORE(&fork);
    at::parallel_for(0, threads, 1, [&](int64_t begin, int64_t end) {
        HAPPENS_AFTER(&fork);
        for (int64_t thread = begin; thread < end; thread++)
            work(context, static_cast<int>(thread));
        HAPPENS_BEFORE(&join);
    });
    HAPPENS_AFTER(&join);
}

} // namespace

team own_team() {
    return {at::in_parallel_region() ? 1 : at::get_num_threads(), run_on_team, own_yield};
}

void obey_yield(const team_yield *yield) {
    own_yield = yield;
}

at::Tensor empty_bytes(size_t count) {
    return at::detail::empty_cpu({static_cast<int64_t>(count)}, at::kByte);
}

} // namespace saccade
