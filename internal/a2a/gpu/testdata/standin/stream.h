// The driver's stream: copies, kernels, events and graphs.
#pragma once

#include <thread>
#include <utility>

#include "device.h"

namespace cpu {
#include "../../kernels/kernels.cu"
}

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st : CUgraph_st {
  CUgraph capture = nullptr;
};
struct CUevent_st {
  uint32_t id;
  // It is zero until the event is complete, and after a graph has used it only for order.
  uint64_t time;
};
struct CUmod_st {
  std::string ptx;
};
struct CUfunc_st {
  const char *name;
  size_t argumentSize;
  std::function<std::function<void()>(void *)> bind;
};

inline CUstream_st theStream;
inline uint64_t now = 1;
inline bool uploading;

void enqueue(CUstream stream, std::function<void()> work) {
  if (stream != &theStream || uploading) {
    fault(uploading ? "work was queued before an upload was complete" : "work was queued on an unknown stream");
  }
  (stream->capture != nullptr ? stream->capture : stream)->work.push_back(std::move(work));
}

void enqueueKernel(CUstream stream, const char *name, std::function<void()> work) {
  enqueue(stream, [name, work = std::move(work)] {
    work();
    traceKernel(name, now, now + kernelNanoseconds);
    now += kernelNanoseconds;
  });
}

void enqueueOwnEvent(CUstream stream) {
  enqueue(stream, [] { traceEvent(0, now); });
}

#define REQUIRE_NO_CAPTURE REQUIRE(theStream.capture == nullptr, STREAM_CAPTURE_UNSUPPORTED)

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
  REQUIRE_CONTEXT
  REQUIRE(Flags == CU_STREAM_NON_BLOCKING, NOT_SUPPORTED)
  *phStream = &theStream;
  return CUDA_SUCCESS;
}

// The work has a thread of its own, since the caller's belongs to Go.
CUresult cuCtxSynchronize() {
  REQUIRE_CONTEXT
  REQUIRE_NO_CAPTURE
  std::thread([] {
    for (const auto &work : theStream.work) {
      work();
    }
  }).join();
  theStream.work.clear();
  uploading = false;
  return CUDA_SUCCESS;
}

// Neither copy waits for a stream that does not block.
CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount) {
  REQUIRE_CONTEXT
  REQUIRE_NO_CAPTURE
  std::memcpy(onDevice(dstDevice, ByteCount), srcHost, ByteCount);
  uploading = true;
  return CUDA_SUCCESS;
}

// STANDIN_FLIP spoils a bit of each download of that size.
CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
  REQUIRE_CONTEXT
  REQUIRE_NO_CAPTURE
  std::memcpy(dstHost, onDevice(srcDevice, ByteCount), ByteCount);
  static_cast<char *>(dstHost)[1] ^= ByteCount == static_cast<size_t>(setting("FLIP", 0)) ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
  enqueue(hStream, [=] {
    std::memcpy(onDevice(dstDevice, ByteCount), onDevice(srcDevice, ByteCount), ByteCount);
    now += kernelNanoseconds;
  });
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  REQUIRE_CONTEXT
  static CUmod_st only;
  only.ptx = static_cast<const char *>(image);
  const size_t target = only.ptx.find(".target sm_");
  REQUIRE(target != std::string::npos && std::stoi(only.ptx.substr(target + 11)) / 10 <= setting("MAJOR", 9),
          INVALID_PTX)
  *module = &only;
  return CUDA_SUCCESS;
}

// A launch takes its argument at once.
template <class Argument> CUfunc_st function(const char *name, void (*kernel)(Argument)) {
  return {name, sizeof(Argument), [kernel](void *argument) -> std::function<void()> {
            return [kernel, copy = *static_cast<Argument *>(argument)] { kernel(copy); };
          }};
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
#define FUNCTION(kernel) function(#kernel, cpu::kernel)
  static std::vector functions = {FUNCTION(scatterDispatchKernel),     FUNCTION(expertKernel),
                                  FUNCTION(stagePrepareCombineKernel), FUNCTION(sumCombineKernel),
                                  FUNCTION(sumFP8CombineKernel),       FUNCTION(flushCacheKernel)};
  const auto found = std::ranges::find(functions, std::string(name), &CUfunc_st::name);
  REQUIRE(found != functions.end(), NOT_FOUND)
  const std::string parameter = std::string(" ") + name + "_param_0[" + std::to_string(found->argumentSize) + "]";
  REQUIRE(hmod->ptx.find(parameter) != std::string::npos, NOT_FOUND)
  *hfunc = &*found;
  return CUDA_SUCCESS;
}

// STANDIN_PDL says whether launches must ask for it, and 2 leaves them free.
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams, void **extra) {
  REQUIRE_CONTEXT
  const cpu::Index grid = {config->gridDimX, config->gridDimY, config->gridDimZ};
  REQUIRE(std::min({grid.x, grid.y, grid.z}) > 0 && std::max(grid.y, grid.z) <= 65535, INVALID_VALUE)
  REQUIRE(config->blockDimX == cpu::threads && config->blockDimY == 1 && config->blockDimZ == 1, INVALID_VALUE)
  REQUIRE(extra == nullptr && config->sharedMemBytes == 0, INVALID_VALUE)
  const bool early = config->numAttrs == 1 &&
                     config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                     config->attrs->value.programmaticStreamSerializationAllowed == 1;
  REQUIRE(setting("PDL", 0) != (early ? 0 : 1), INVALID_VALUE)
  enqueueKernel(config->hStream, f->name,
                [grid, kernel = f->bind(kernelParams[0])] { cpu::runGrid(grid, cpu::threads, kernel); });
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
  REQUIRE_CONTEXT
  REQUIRE(Flags == CU_EVENT_DEFAULT, NOT_SUPPORTED)
  static uint32_t made;
  *phEvent = new CUevent_st{++made, 0};
  return CUDA_SUCCESS;
}

CUresult cuEventRecordWithFlags(CUevent hEvent, CUstream hStream, unsigned flags) {
  const bool external = flags == CU_EVENT_RECORD_EXTERNAL, captured = hStream->capture != nullptr;
  REQUIRE(captured || !external, ILLEGAL_STATE)
  hEvent->time = 0;
  if (external == captured) {
    enqueue(hStream, [hEvent] {
      hEvent->time = now += kernelNanoseconds / 10;
      traceEvent(hEvent->id, now);
    });
  }
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
  REQUIRE(hStart->time != 0 && hEnd->time != 0, NOT_READY)
  *pMilliseconds = static_cast<float>(hEnd->time - hStart->time) / 1e6F;
  return CUDA_SUCCESS;
}

// STANDIN_GRAPHS=0 forbids them.
CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
  REQUIRE_NO_CAPTURE
  REQUIRE(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && setting("GRAPHS", 1) != 0, NOT_SUPPORTED)
  hStream->capture = new CUgraph_st;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
  REQUIRE(hStream->capture != nullptr, ILLEGAL_STATE)
  *phGraph = std::exchange(hStream->capture, nullptr);
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags) {
  REQUIRE(flags == 0, INVALID_VALUE)
  *phGraphExec = new CUgraphExec_st{*hGraph};
  return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec /*hGraphExec*/, CUstream hStream) {
  REQUIRE(hStream == &theStream, INVALID_VALUE)
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  for (const auto &work : hGraphExec->work) {
    enqueue(hStream, work);
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  delete hGraphExec;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
  delete hGraph;
  return CUDA_SUCCESS;
}
