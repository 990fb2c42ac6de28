// The driver's devices, context and memory.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <map>

#include "standin.h"

constexpr size_t granularity = 1 << 16;

inline bool started;
inline CUdevice ownDevice = -1;
inline thread_local bool contextIsCurrent;
// usable has the size of each range that kernels and copies may touch, and mapped of each that is mapped.
inline std::map<CUdeviceptr, size_t> usable, mapped;

#define REQUIRE(holds, error)                                                                                          \
  if (!(holds)) {                                                                                                      \
    return CUDA_ERROR_##error;                                                                                         \
  }
#define REQUIRE_CONTEXT REQUIRE(contextIsCurrent, INVALID_CONTEXT)

char *onDevice(CUdeviceptr address, size_t bytes) {
  const auto after = usable.upper_bound(address);
  if (after == usable.begin() || address + bytes > std::prev(after)->first + std::prev(after)->second) {
    fault("an access of " + std::to_string(bytes) + " bytes is outside the GPU's memory");
  }
  return std::bit_cast<char *>(address);
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
  *pStr = error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "refused by the stand-in";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned Flags) {
  REQUIRE(Flags == 0, INVALID_VALUE)
  REQUIRE(setting("GPUS", 4) > 0, NO_DEVICE)
  started = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion) {
  *driverVersion = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  REQUIRE(started, NOT_INITIALIZED)
  *count = setting("GPUS", 4);
  return CUDA_SUCCESS;
}

// A handle is not its ordinal.
CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  REQUIRE(ordinal < setting("GPUS", 4), INVALID_DEVICE)
  *device = 100 + ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice /*dev*/) {
  std::snprintf(name, len, "stand-in on a CPU");
  return CUDA_SUCCESS;
}

// With STANDIN_OWN_GPU, each process is shown other GPUs, as under srun --gpus-per-task.
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev) {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  const uint64_t parts[] = {std::hash<std::string>()(host) + (setting("OWN_GPU", 0) != 0 ? getpid() : 0),
                            static_cast<uint64_t>(dev)};
  std::memcpy(uuid, parts, sizeof parts);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
  const std::map<CUdevice_attribute, int> known = {
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, setting("SMS", 1)},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 1 << 14},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, setting("MAJOR", 9)},
      {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED, setting("FABRIC", 1)},
  };
  REQUIRE(dev >= 100, INVALID_DEVICE)
  REQUIRE(known.contains(attrib), INVALID_VALUE)
  *pi = known.at(attrib);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
  REQUIRE(dev >= 100, INVALID_DEVICE)
  ownDevice = dev;
  hasContext = true;
  *pctx = reinterpret_cast<CUcontext>(&ownDevice);
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  contextIsCurrent = ctx == reinterpret_cast<CUcontext>(&ownDevice);
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  REQUIRE_CONTEXT
  *free = *total = static_cast<size_t>(setting("MIB", 1024)) << 20;
  return CUDA_SUCCESS;
}

// New memory holds rubbish.
inline void makeUsable(CUdeviceptr address, size_t bytes) {
  usable[address] = bytes;
  std::memset(onDevice(address, bytes), 0xa5, bytes);
}

// A range is followed by one that nothing may touch.
CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr /*addr*/,
                             unsigned long long flags) {
  REQUIRE(size % getpagesize() == 0 && std::popcount(alignment) <= 1 && flags == 0, INVALID_VALUE)
  void *range = mmap(nullptr, size + 2 * granularity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  *ptr = (std::bit_cast<CUdeviceptr>(range) + granularity - 1) / granularity * granularity;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
  if (mapped.lower_bound(ptr) != mapped.lower_bound(ptr + size)) {
    fault("a range was freed while it was mapped");
  }
  munmap(std::bit_cast<void *>(ptr), size);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
  REQUIRE_CONTEXT
  REQUIRE(bytesize > 0, INVALID_VALUE)
  const size_t whole = (bytesize + granularity - 1) / granularity * granularity;
  cuMemAddressReserve(dptr, whole, 0, 0, 0);
  mprotect(std::bit_cast<void *>(*dptr), whole, PROT_READ | PROT_WRITE);
  *dptr += (whole - bytesize) / 256 * 256;
  makeUsable(*dptr, bytesize);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) {
  if (!usable.contains(dptr)) {
    fault("memory was freed that was not allocated");
  }
  mprotect(std::bit_cast<void *>(dptr / granularity * granularity), usable[dptr], PROT_NONE);
  usable.erase(dptr);
  return CUDA_SUCCESS;
}

// Memory is what a handle stands for.
struct Memory {
  int descriptor;
  CUmemAllocationHandleType sharedAs;
  // Only memory that was made here has a name.
  std::string name;
};
inline std::map<CUmemGenericAllocationHandle, Memory> memories;

inline CUresult keep(CUmemGenericAllocationHandle *handle, const Memory &memory) {
  REQUIRE(memory.descriptor >= 0, INVALID_VALUE)
  *handle = 1000 + memory.descriptor;
  memories[*handle] = memory;
  return CUDA_SUCCESS;
}

inline bool onOwnDevice(const CUmemLocation &location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE && location.id == ownDevice;
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags /*option*/) {
  REQUIRE(prop->type == CU_MEM_ALLOCATION_TYPE_PINNED && onOwnDevice(prop->location), INVALID_VALUE)
  *bytes = granularity;
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *prop,
                     unsigned long long flags) {
  REQUIRE(size % granularity == 0 && flags == 0 && onOwnDevice(prop->location), INVALID_VALUE)
  REQUIRE(prop->requestedHandleTypes != CU_MEM_HANDLE_TYPE_FABRIC || setting("IMEX", 1) != 0, NOT_PERMITTED)
  const std::string name = uniqueName(), rubbish(size, '\xa5');
  const int descriptor = open(sharedFile(name).c_str(), O_RDWR | O_CREAT, 0600);
  REQUIRE(write(descriptor, rubbish.data(), size) == std::ssize(rubbish), OUT_OF_MEMORY)
  return keep(handle, {descriptor, prop->requestedHandleTypes, name});
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  close(memories.at(handle).descriptor);
  memories.erase(handle);
  return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType, unsigned long long flags) {
  const Memory &memory = memories.at(handle);
  REQUIRE(handleType == memory.sharedAs && flags == 0, INVALID_VALUE)
  if (handleType == CU_MEM_HANDLE_TYPE_FABRIC) {
    std::snprintf(static_cast<char *>(shareableHandle), sizeof(CUmemFabricHandle), "%s", memory.name.c_str());
  } else {
    *static_cast<int *>(shareableHandle) = dup(memory.descriptor);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
                                        CUmemAllocationHandleType shHandleType) {
  const int descriptor = shHandleType == CU_MEM_HANDLE_TYPE_FABRIC
                             ? open(sharedFile(static_cast<char *>(osHandle)).c_str(), O_RDWR)
                             : dup(static_cast<int>(std::bit_cast<intptr_t>(osHandle)));
  return keep(handle, {descriptor, shHandleType, ""});
}

inline CUdeviceptr ownMapping;

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  const Memory &memory = memories.at(handle);
  struct stat file = {};
  fstat(memory.descriptor, &file);
  REQUIRE(ptr % granularity == 0 && size == static_cast<size_t>(file.st_size) && offset == 0 && flags == 0,
          INVALID_VALUE)
  REQUIRE(mapped.emplace(ptr, size).second, INVALID_VALUE)
  ownMapping = memory.name.empty() ? ownMapping : ptr;
  void *range = mmap(std::bit_cast<void *>(ptr), size, PROT_NONE, MAP_SHARED | MAP_FIXED, memory.descriptor, 0);
  REQUIRE(range != MAP_FAILED, OUT_OF_MEMORY)
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count) {
  REQUIRE(mapped.at(ptr) == size && count == 1 && onOwnDevice(desc->location), INVALID_VALUE)
  REQUIRE(ptr == ownMapping || setting("PEER_ACCESS", 1) != 0, INVALID_DEVICE)
  mprotect(std::bit_cast<void *>(ptr), size,
           desc->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? PROT_READ | PROT_WRITE : PROT_NONE);
  usable[ptr] = size;
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
  REQUIRE(mapped.at(ptr) == size, INVALID_VALUE)
  mapped.erase(ptr);
  usable.erase(ptr);
  mprotect(std::bit_cast<void *>(ptr), size, PROT_NONE);
  return CUDA_SUCCESS;
}
