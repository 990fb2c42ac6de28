// NCCL, whose messages are files.
#pragma once

#include <nccl.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "standin.h"

struct ncclComm {
  std::string name;
  int rank, ranks;
  // These count messages, by peer.
  std::map<int, int> sent, received;

  std::string message(int from, int to, int serial) const {
    return sharedFile(name + "-" + std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(serial));
  }

  void send(int to, const char *data, size_t bytes) {
    const std::string path = message(rank, to, sent[to]++);
    std::ofstream(path + ".part").write(data, static_cast<std::streamsize>(bytes));
    std::filesystem::rename(path + ".part", path);
  }

  void receive(int from, char *data, size_t bytes) {
    const std::string path = message(from, rank, received[from]++);
    while (!std::filesystem::exists(path)) {
      usleep(200);
    }
    if (std::filesystem::file_size(path) != bytes) {
      fault("a send and its receive differ in size");
    }
    std::ifstream(path).read(data, static_cast<std::streamsize>(bytes));
    std::filesystem::remove(path);
  }
};

inline char *onDevice(const void *address, size_t bytes) {
  return onDevice(std::bit_cast<CUdeviceptr>(address), bytes);
}

// The real library, too, records events of its own, and its kernels have mangled names.
inline ncclResult_t enqueueCollective(CUstream stream, std::function<void()> work) {
  enqueueKernel(stream, "_Z13ncclDevKernelPv", std::move(work));
  enqueueOwnEvent(stream);
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t /*result*/) { return "invalid usage"; }
const char *ncclGetLastError(ncclComm_t /*comm*/) { return "refused by the stand-in"; }

ncclResult_t ncclGetVersion(int *version) {
  *version = NCCL_VERSION(2, 18, 3);
  return ncclSuccess;
}

// The name is at the end, so that an id that is cut short is found out.
constexpr size_t nameAt = sizeof(ncclUniqueId) - 21;

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
  *uniqueId = {};
  uniqueName().copy(uniqueId->internal + nameAt, 20);
  return ncclSuccess;
}

// STANDIN_NCCL_FAILS_FROM is the first of the ranks that fail to join. Any others wait for them.
ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
  const int joining = setting("NCCL_FAILS_FROM", nranks);
  if (!hasContext || commId.internal[nameAt] == 0 || rank >= joining) {
    return ncclInvalidUsage;
  }
  if (joining < nranks) {
    for (;;) {
      pause();
    }
  }
  *comm = new ncclComm{commId.internal + nameAt, rank, nranks, {}, {}};
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

inline bool grouping;
inline CUstream groupStream;
inline std::vector<std::function<void()>> group;

ncclResult_t ncclGroupStart() {
  grouping = true;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  grouping = false;
  return group.empty() ? ncclSuccess : enqueueCollective(groupStream, [parts = std::exchange(group, {})] {
    for (const auto &part : parts) {
      part();
    }
  });
}

// Outside a group, each of these would wait for the other.
ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  groupStream = stream;
  group.insert(group.begin(), [=] { comm->send(peer, onDevice(sendbuff, count), count); });
  return grouping && datatype == ncclUint8 ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  groupStream = stream;
  group.emplace_back([=] { comm->receive(peer, onDevice(recvbuff, count), count); });
  return grouping && datatype == ncclUint8 ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  return datatype != ncclUint8 ? ncclInvalidUsage : enqueueCollective(stream, [=] {
    for (int peer = 0; peer < comm->ranks; peer++) {
      comm->send(peer, onDevice(sendbuff, sendcount), sendcount);
    }
    for (int peer = 0; peer < comm->ranks; peer++) {
      comm->receive(peer, onDevice(recvbuff, comm->ranks * sendcount) + peer * sendcount, sendcount);
    }
  });
}

// Like a ring, it rounds after each term.
inline uint16_t addBF16(uint16_t a, uint16_t b) {
  const auto widen = [](uint32_t value) { return std::bit_cast<float>(value << 16); };
  const auto bits = std::bit_cast<uint32_t>(widen(a) + widen(b));
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount, ncclDataType_t datatype,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return datatype != ncclBfloat16 || op != ncclSum ? ncclInvalidUsage : enqueueCollective(stream, [=] {
    const size_t bytes = 2 * recvcount;
    for (int peer = 0; peer < comm->ranks; peer++) {
      comm->send(peer, onDevice(sendbuff, comm->ranks * bytes) + peer * bytes, bytes);
    }
    std::vector<uint16_t> sums(recvcount), terms(recvcount);
    for (int peer = 0; peer < comm->ranks; peer++) {
      comm->receive(peer, reinterpret_cast<char *>(terms.data()), bytes);
      std::ranges::transform(sums, terms, sums.begin(), addBF16);
    }
    std::memcpy(onDevice(recvbuff, bytes), sums.data(), bytes);
  });
}
