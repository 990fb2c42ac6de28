// A stand-in for libcuda, libnccl and libcupti, built against their real headers. It runs kernels.cu on
// the CPU, and refuses calls that the headers forbid. Work waits on its one stream until the next
// synchronisation, and time is a counter. Tests describe the machine in variables named STANDIN_*.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <cstring>

#include "threads.h"

inline int setting(const std::string &name, int otherwise) {
  const char *value = std::getenv(("STANDIN_" + name).c_str());
  return value != nullptr ? std::stoi(value) : otherwise;
}

// sharedFile is a path that the stand-ins of all ranks see.
inline std::string sharedFile(const std::string &name) {
  const char *dir = std::getenv("STANDIN_DIR");
  if (dir == nullptr) {
    fault("STANDIN_DIR is not set");
  }
  return dir + ("/" + name);
}

inline std::string uniqueName() {
  std::random_device random;
  return std::to_string(random()) + std::to_string(random());
}

// Each kernel takes so long, and each event a tenth of it.
constexpr uint64_t kernelNanoseconds = 1000;

inline bool hasContext;

// These are the driver's.
void enqueue(CUstream stream, std::function<void()> work);
void enqueueKernel(CUstream stream, const char *name, std::function<void()> work);
void enqueueOwnEvent(CUstream stream);
char *onDevice(CUdeviceptr address, size_t bytes);

// And these are CUPTI's.
void traceKernel(const char *name, uint64_t start, uint64_t end);
void traceEvent(uint32_t id, uint64_t time);
