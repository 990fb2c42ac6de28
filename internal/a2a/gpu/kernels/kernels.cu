// The GPU's kernels. They need no header, so that NVRTC alone compiles them, and a C++ compiler takes the
// same source behind ../testdata/standin/threads.h. After a change, run `go generate` here.
//
// A grid's x covers a row, its y strides over rows, and its z is the ranks that this GPU holds. No block
// ever waits for a block of its own grid that has yet to start, so a grid of any size ends.

using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 maxRanks = 256, maxTopK = 32, threads = 256, blocksPerSM = 4;

// Board is a rank's counters and flags. kernels.go has the same, and so it has for Region and Job.
struct Board {
  // From each peer, the round that it has dispatched, above its count of records.
  u64 dispatched[maxRanks];
  // From each peer, the round whose output it has ready.
  u64 ready[maxRanks];
  u32 sent[maxRanks], received[maxRanks];
  u32 tokens;
  // These serve the whole grid, on the board of its first rank.
  u32 round, finishedBlocks, announcedRound;
};

// Region is where each rank has something for each peer, in its own memory or in the peer's.
struct Region {
  u64 base, perRank, perPeer;
};

struct Job {
  Region boards, tokens, routes, combined;
  Region outgoing, incoming, produced, returning, returned;
  u32 firstRank, ranks, topK, slotsPerRank;
  // Sizes and places in bytes.
  u32 row, ids, record, output, returnedRow;
  u32 oneSided, gathers, fp8;
};

// Chunk is what a thread moves at once, and Half is a chunk of bf16 values as FP8.
struct alignas(16) Chunk {
  u32 words[4];
};
struct alignas(8) Half {
  u32 words[2];
};

#ifdef __CUDA_ARCH__
#define KERNEL extern "C" __global__ __launch_bounds__(threads, blocksPerSM) void
#define INLINE __device__ __forceinline__

INLINE void storeRelease(u64 *flag, u64 value) {
  asm volatile("st.release.sys.u64 [%0], %1;" ::"l"(flag), "l"(value) : "memory");
}

INLINE u64 loadAcquire(const u64 *flag) {
  u64 value;
  asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  return value;
}

// With programmatic dependent launch a kernel starts early, and must wait here.
INLINE void followPredecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
#endif

template <class T> INLINE T *at(u64 address) { return static_cast<T *>(__cvta_global_to_generic(address)); }

INLINE u64 place(const Region &region, u32 rank, u32 peer = 0) {
  return region.base + rank * region.perRank + peer * region.perPeer;
}

INLINE Board *boardOf(const Job &job, u32 rank) { return at<Board>(place(job.boards, rank)); }

// names tells whether one of a record's first choices is an expert of a rank.
INLINE bool names(const Job &job, u64 record, u32 choices, u32 rank) {
  bool found = false;
  for (u32 k = 0; k < choices; k++) {
    found |= at<u32>(record + job.ids)[k] - rank * job.slotsPerRank < job.slotsPerRank;
  }
  return found;
}

// route takes a slot for a token's k-th choice, and notes where its row will come back. It returns where
// the record goes, or zero if an earlier choice takes it to the same rank.
INLINE u64 route(const Job &job, u32 rank, u32 token, u64 record, u32 k) {
  const u32 peer = at<u32>(record + job.ids)[k] / job.slotsPerRank;
  u64 there = 0, back = 0;
  if (!names(job, record, k, peer)) {
    const u64 slot = atomicAdd(&boardOf(job, rank)->sent[peer], 1U);
    there = place(job.outgoing, rank, peer) + slot * job.record;
    back = place(job.returned, rank, peer) + slot * job.returnedRow;
  }
  at<u64>(place(job.routes, rank))[token * job.topK + k] = back;
  return there;
}

// eachPair shares out among a block's threads the pairs of a rank of this grid and a peer.
template <class F> INLINE void eachPair(const Job &job, F visit) {
  for (u32 pair = threadIdx.x; pair < gridDim.z * job.ranks; pair += threads) {
    visit(job.firstRank + pair / job.ranks, pair % job.ranks);
  }
}

// finishDispatch has the grid's last block tell the peers what they were sent, and wait for the same of them.
INLINE void finishDispatch(const Job &job) {
  __shared__ u32 lastOfRound;
  if (threadIdx.x == 0) {
    Board *grid = boardOf(job, job.firstRank);
    lastOfRound = 0;
    __threadfence();
    if (atomicAdd(&grid->finishedBlocks, 1U) == gridDim.y * gridDim.z - 1) {
      __threadfence();
      grid->finishedBlocks = 0;
      lastOfRound = ++grid->round;
    }
  }
  __syncthreads();
  const u64 round = lastOfRound;
  if (round == 0) {
    return;
  }
  eachPair(job, [&](u32 rank, u32 peer) {
    const u32 count = atomicExch(&boardOf(job, rank)->sent[peer], 0U);
    if (job.oneSided) {
      storeRelease(&boardOf(job, peer)->dispatched[rank], round << 32 | count);
    }
  });
  if (job.oneSided) {
    eachPair(job, [&](u32 rank, u32 peer) {
      Board *own = boardOf(job, rank);
      u64 flag = 0;
      while (flag >> 32 != round) {
        flag = loadAcquire(&own->dispatched[peer]);
      }
      own->received[peer] = static_cast<u32>(flag);
    });
  }
}

// A block takes a token at a time, loads each chunk of it once, and stores that to each of its ranks.
KERNEL scatterDispatchKernel(const Job job) {
  constexpr u32 depth = 4;
  __shared__ u64 targets[maxTopK];
  followPredecessor();
  const u32 rank = job.firstRank + blockIdx.z, tokens = boardOf(job, rank)->tokens;
  const u32 chunks = job.record / sizeof(Chunk);
  for (u32 token = blockIdx.y; token < tokens; token += gridDim.y) {
    const u64 record = place(job.tokens, rank) + static_cast<u64>(token) * job.record;
    for (u32 done = 0; done < chunks; done += depth * threads) {
      const u32 first = done + threadIdx.x;
      Chunk held[depth] = {};
#pragma unroll
      for (u32 i = 0; i < depth; i++) {
        if (first + i * threads < chunks) {
          held[i] = at<Chunk>(record)[first + i * threads];
        }
      }
      if (done == 0) { // while those loads are under way
        if (threadIdx.x < job.topK) {
          targets[threadIdx.x] = route(job, rank, token, record, threadIdx.x);
        }
        __syncthreads();
      }
#pragma unroll 1
      for (u32 k = 0; k < job.topK; k++) {
        const u64 target = targets[k];
#pragma unroll
        for (u32 i = 0; i < depth; i++) {
          if (target != 0 && first + i * threads < chunks) {
            at<Chunk>(target)[first + i * threads] = held[i];
          }
        }
      }
    }
    __syncthreads();
  }
  finishDispatch(job);
}

// eachReceived gives a thread its chunk of the output rows that its block is to make.
template <class F> INLINE void eachReceived(const Job &job, F visit) {
  followPredecessor();
  const u32 rank = job.firstRank + blockIdx.z, chunk = blockIdx.x * threads + threadIdx.x;
  if (chunk >= job.output / sizeof(Chunk)) {
    return;
  }
#pragma unroll 1
  for (u32 peer = 0; peer < job.ranks; peer++) {
    const u32 rows = boardOf(job, rank)->received[peer];
#pragma unroll 1
    for (u32 row = blockIdx.y; row < rows; row += gridDim.y) {
      visit(rank, peer, static_cast<u64>(row), chunk);
    }
  }
}

// This is Layout.Expert. A token that was only gathered, and is not for this rank, gives zeros.
KERNEL expertKernel(const Job job) {
  eachReceived(job, [&](u32 rank, u32 peer, u64 row, u32 chunk) {
    const u64 record = place(job.incoming, rank, peer) + row * job.record;
    Chunk values = {};
    if (!job.gathers || names(job, record, job.topK, rank)) {
      values = at<Chunk>(record)[chunk % ((job.row + 15) / 16)];
      for (u32 &word : values.words) {
        word = ((word ^ (rank + 1) * 0x9e3779b1U) & 0x80ff80ffU) | 0x3f003f00U;
      }
    }
    at<Chunk>(place(job.produced, rank, peer) + row * job.output)[chunk] = values;
  });
}

// The bits of an e4m3 value, moved to their places in a float, are that value divided by fp8Scale.
constexpr float fp8Scale = 0x1p120F;

// rounded drops a value's low bits, to the nearest and on a tie to even.
INLINE u32 rounded(float value, u32 dropped) {
  const u32 bits = __float_as_uint(value);
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

INLINE Half encode(const Chunk &values) {
  constexpr u32 largest = 0x43e0; // 448
  Half codes = {};
#pragma unroll
  for (u32 i = 0; i < 8; i++) {
    const u32 value = values.words[i / 2] >> i % 2 * 16;
    const float magnitude = __uint_as_float(min(value & 0x7fff, largest + 0) << 16);
    codes.words[i / 4] |= (rounded(magnitude * (1 / fp8Scale), 20) | (value >> 8 & 0x80)) << i % 4 * 8;
  }
  return codes;
}

KERNEL stagePrepareCombineKernel(const Job job) {
  eachReceived(job, [&](u32 rank, u32 peer, u64 row, u32 chunk) {
    const Chunk values = at<Chunk>(place(job.produced, rank, peer) + row * job.output)[chunk];
    const u64 staged = place(job.returning, rank, peer) + row * job.returnedRow;
    if (job.fp8) {
      at<Half>(staged)[chunk] = encode(values);
    } else {
      at<Chunk>(staged)[chunk] = values;
    }
  });
}

// awaitExperts has whichever block comes first tell the peers that this grid's output is ready. Every
// block then waits for the same of them.
INLINE void awaitExperts(const Job &job, u32 rank) {
  __shared__ bool first;
  Board *grid = boardOf(job, job.firstRank);
  const u32 round = grid->round;
  if (threadIdx.x == 0) {
    first = atomicExch(&grid->announcedRound, round) != round;
  }
  __syncthreads();
  if (first) {
    eachPair(job, [&](u32 own, u32 peer) { storeRelease(&boardOf(job, peer)->ready[own], round); });
  }
  static_assert(threads >= maxRanks, "a thread waits for each peer");
  while (threadIdx.x < job.ranks && loadAcquire(&boardOf(job, rank)->ready[threadIdx.x]) != round) {
  }
  __syncthreads();
}

INLINE float valueOf(const Chunk &values, u32 i) {
  return __uint_as_float(i % 2 == 0 ? values.words[i / 2] << 16 : values.words[i / 2] & 0xffff0000U);
}

INLINE float valueOf(const Half &codes, u32 i) {
  return __uint_as_float(static_cast<u32>(static_cast<int>(codes.words[i / 4] << (24 - i % 4 * 8)) >> 4) & 0x87f00000U);
}

// A thread loads one chunk of all of a token's rows before it adds any, in float, and rounds once.
template <class Term> INLINE void combine(const Job &job, float scale) {
  constexpr u32 depth = 8;
  followPredecessor();
  const u32 rank = job.firstRank + blockIdx.z, chunk = blockIdx.x * threads + threadIdx.x;
  const u32 tokens = chunk < job.output / sizeof(Chunk) ? boardOf(job, rank)->tokens : 0;
  if (job.oneSided) {
    awaitExperts(job, rank);
  }
#pragma unroll 1
  for (u32 token = blockIdx.y; token < tokens; token += gridDim.y) {
    const u64 *rows = at<u64>(place(job.routes, rank)) + static_cast<u64>(token) * job.topK;
    float sums[8] = {};
#pragma unroll 1
    for (u32 done = 0; done < job.topK; done += depth) {
      u64 sources[depth];
      Term terms[depth];
#pragma unroll
      for (u32 k = 0; k < depth; k++) {
        sources[k] = done + k < job.topK ? rows[done + k] : 0;
      }
#pragma unroll
      for (u32 k = 0; k < depth; k++) {
        terms[k] = sources[k] != 0 ? at<Term>(sources[k])[chunk] : Term{};
      }
#pragma unroll
      for (u32 i = 0; i < depth * 8; i++) {
        sums[i % 8] += valueOf(terms[i / 8], i % 8);
      }
    }
    Chunk sum = {};
#pragma unroll
    for (u32 i = 0; i < 8; i++) {
      sum.words[i / 2] |= rounded(sums[i] * scale, 16) << i % 2 * 16;
    }
    at<Chunk>(place(job.combined, rank) + static_cast<u64>(token) * job.output)[chunk] = sum;
  }
}

KERNEL sumCombineKernel(const Job job) { combine<Chunk>(job, 1); }

KERNEL sumFP8CombineKernel(const Job job) { combine<Half>(job, fp8Scale); }

struct Buffer {
  u64 address, bytes;
};

KERNEL flushCacheKernel(const Buffer buffer) {
  followPredecessor();
  for (u32 i = blockIdx.y * threads + threadIdx.x; i < buffer.bytes / sizeof(Chunk); i += gridDim.y * threads) {
    at<Chunk>(buffer.address)[i] = Chunk{};
  }
}
