// What kernels.cu needs of CUDA, on a CPU. A block's threads are coroutines, which run one at a time and
// give way only where they wait. Blocks run in turn, and both go in a new random order each time, so a
// kernel that lacks a barrier or counts on an order goes wrong. This shows nothing of a GPU's memory order.
#pragma once

#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <vector>

[[noreturn]] inline void fault(const std::string &what) {
  std::fprintf(stderr, "stand-in: %s\n", what.c_str());
  std::_Exit(70);
}

namespace cpu {

struct Index {
  unsigned x, y, z;
};
inline Index threadIdx, blockIdx, gridDim;

enum class State : char { running, atBarrier, done };

struct Thread {
  ucontext_t context;
  State state;
  alignas(16) char stack[1 << 14];
};

inline ucontext_t scheduler;
inline Thread *current;
inline std::function<void()> body;

inline void giveWay(State state) {
  current->state = state;
  swapcontext(&current->context, &scheduler);
}

inline std::vector<unsigned> shuffled(unsigned count) {
  static std::minstd_rand random; // NOLINT(bugprone-random-generator-seed): a failure must repeat
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  return order;
}

inline void runBlock(std::vector<Thread> &threads) {
  const auto in = [&](State state) { return std::ranges::count(threads, state, &Thread::state); };
  for (Thread &thread : threads) {
    thread.state = State::running;
  }
  for (int sweeps = 0; in(State::done) < std::ssize(threads); sweeps++) {
    if (in(State::running) == 0) {
      if (in(State::done) > 0) {
        fault("some threads have ended, and others wait at a barrier");
      }
      for (Thread &thread : threads) {
        thread.state = State::running;
      }
      sweeps = 0;
    } else if (sweeps > 2) {
      usleep(200); // they wait for another process
    }
    for (const unsigned i : shuffled(threads.size())) {
      if (current = &threads[i]; current->state == State::running) {
        threadIdx.x = i;
        swapcontext(&scheduler, &current->context);
      }
    }
  }
}

inline void runGrid(Index grid, unsigned blockSize, std::function<void()> kernel) {
  static std::vector<Thread> threads = [&] {
    std::vector<Thread> made(blockSize);
    for (Thread &thread : made) {
      getcontext(&thread.context);
      thread.context.uc_stack = {.ss_sp = thread.stack, .ss_flags = 0, .ss_size = sizeof thread.stack};
      makecontext(
          &thread.context,
          [] {
            for (;;) {
              body();
              giveWay(State::done);
            }
          },
          0);
    }
    return made;
  }();
  gridDim = grid;
  body = std::move(kernel);
  for (const unsigned i : shuffled(grid.x * grid.y * grid.z)) {
    blockIdx = {i % grid.x, i / grid.x % grid.y, i / grid.x / grid.y};
    runBlock(threads);
  }
}

#undef __shared__
#define __shared__ static
#define KERNEL static void
#define INLINE static inline

using std::min;
inline void __syncthreads() { giveWay(State::atBarrier); }
inline void __threadfence() { std::atomic_thread_fence(std::memory_order_seq_cst); }
inline void *__cvta_global_to_generic(unsigned long long address) { return std::bit_cast<void *>(address); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned atomicAdd(unsigned *word, unsigned value) { return std::atomic_ref(*word).fetch_add(value); }
inline unsigned atomicExch(unsigned *word, unsigned value) { return std::atomic_ref(*word).exchange(value); }
inline void followPredecessor() {}

inline void storeRelease(unsigned long long *flag, unsigned long long value) {
  std::atomic_ref(*flag).store(value, std::memory_order_release);
}

inline unsigned long long loadAcquire(unsigned long long *flag) {
  giveWay(State::running);
  return std::atomic_ref(*flag).load(std::memory_order_acquire);
}

} // namespace cpu
