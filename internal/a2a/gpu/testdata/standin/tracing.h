// CUPTI's activity records.
#pragma once

#include <cupti_activity.h>

#include <set>
#include <thread>

#include "standin.h"

inline CUpti_BuffersCallbackRequestFunc requestBuffer;
inline CUpti_BuffersCallbackCompleteFunc returnBuffer;
inline std::set<CUpti_ActivityKind> enabled;
inline bool eventTimes;
inline std::vector<std::string> records;

template <class Record> void trace(const Record &record) {
  if (enabled.contains(record.kind)) {
    records.emplace_back(reinterpret_cast<const char *>(&record), sizeof record);
  }
}

void traceKernel(const char *name, uint64_t start, uint64_t end) {
  CUpti_ActivityKernel11 record = {};
  record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  record.name = name;
  record.start = start;
  record.end = end;
  trace(record);
}

void traceEvent(uint32_t id, uint64_t time) {
  CUpti_ActivityCudaEvent2 record = {};
  record.kind = CUPTI_ACTIVITY_KIND_CUDA_EVENT;
  record.eventId = id;
  record.deviceTimestamp = eventTimes ? time : 0;
  trace(record);
}

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char **str) {
  *str = "refused by the stand-in";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
  requestBuffer = funcBufferRequested;
  returnBuffer = funcBufferCompleted;
  return CUPTI_SUCCESS;
}

// Once there is a context, it is too late, and nothing says so.
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (!hasContext) {
    enabled.insert(kind);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableCudaEventDeviceTimestamps(uint8_t enable) {
  eventTimes = enable != 0 && setting("EVENT_TIMES", 1) != 0;
  return CUPTI_SUCCESS;
}

// Records come in no order, in several buffers, and on another thread.
CUptiResult cuptiActivityFlushAll(uint32_t /*flag*/) {
  std::thread([] {
    while (!records.empty()) {
      uint8_t *buffer = nullptr;
      size_t size = 0, most = 1, used = 0;
      requestBuffer(&buffer, &size, &most);
      if (std::bit_cast<uintptr_t>(buffer) % ACTIVITY_RECORD_ALIGNMENT != 0 || size < 1 << 16 || most != 0) {
        fault("a buffer for records is unfit");
      }
      for (; !records.empty() && used < 1 << 12; records.pop_back()) {
        used += records.back().copy(reinterpret_cast<char *>(buffer + used), size - used);
      }
      returnBuffer(nullptr, 0, buffer, size, used);
    }
  }).join();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes, CUpti_Activity **record) {
  uint8_t *next = buffer;
  if (*record != nullptr) {
    const bool event = (*record)->kind == CUPTI_ACTIVITY_KIND_CUDA_EVENT;
    next = reinterpret_cast<uint8_t *>(*record) +
           (event ? sizeof(CUpti_ActivityCudaEvent2) : sizeof(CUpti_ActivityKernel11));
  }
  if (next >= buffer + validBufferSizeBytes) {
    return CUPTI_ERROR_MAX_LIMIT_REACHED;
  }
  *record = reinterpret_cast<CUpti_Activity *>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*streamId*/, size_t *dropped) {
  *dropped = setting("DROPPED", 0);
  return CUPTI_SUCCESS;
}
