#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "internal.h"

namespace {

std::mutex launches_mutex;
std::map<std::pair<int, std::string>, int64_t> launches;

}  // namespace

void simsdk::record_launch(const SimHandle* handle, const char* kernel) {
  const std::scoped_lock lock(launches_mutex);
  ++launches[{handle->queue->device, kernel}];
}

int64_t simLaunchCount(int device, const char* kernel) {
  const std::scoped_lock lock(launches_mutex);
  return launches[{device, kernel}];
}

const char* simStatusText(SimStatus status) {
  switch (status) {
    case SIM_SUCCESS:
      return "success";
    case SIM_BAD_PARAMETER:
      return "bad parameter";
    case SIM_NOT_SUPPORTED:
      return "not supported";
    case SIM_WORKSPACE_TOO_SMALL:
      return "workspace too small";
  }
  return "unknown status";
}

SimStatus simCreateQueue(SimQueue** queue, int device) {
  if (device < 0 || device >= kSimDevices) {
    return SIM_BAD_PARAMETER;
  }
  *queue = new SimQueue{device};
  return SIM_SUCCESS;
}

SimStatus simSyncQueue(SimQueue* queue) {
  return queue == nullptr ? SIM_BAD_PARAMETER : SIM_SUCCESS;
}

void simDestroyQueue(SimQueue* queue) {
  delete queue;
}

SimStatus simCreateHandle(SimHandle** handle, SimQueue* queue) {
  if (queue == nullptr) {
    return SIM_BAD_PARAMETER;
  }
  *handle = new SimHandle{queue};
  return SIM_SUCCESS;
}

void simDestroyHandle(SimHandle* handle) {
  delete handle;
}

SimStatus simCreateDescriptor(SimDescriptor** descriptor, SimDataType type, int64_t rows,
                              int64_t columns) {
  if (rows < 0 || columns < 0) {
    return SIM_BAD_PARAMETER;
  }
  if (rows > kSimMaxRows) {
    return SIM_NOT_SUPPORTED;
  }
  *descriptor = new SimDescriptor{.type = type, .rows = rows, .columns = columns};
  return SIM_SUCCESS;
}

void simDestroyDescriptor(SimDescriptor* descriptor) {
  delete descriptor;
}
