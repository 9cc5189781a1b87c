// The device's name, guard and hooks.

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch_sim.h>

#include <mutex>

#include "internal.h"

namespace torch_sim {
namespace {

thread_local c10::DeviceIndex current_index = 0;

/// All work is done when its call returns, so one stream per device and idle events suffice.
struct Guard final : c10::impl::NoOpDeviceGuardImpl<c10::kPrivateUse1> {
  c10::DeviceIndex deviceCount() const noexcept override { return kDevices; }
  c10::Device getDevice() const override { return current_device(); }

  void setDevice(c10::Device device) const override {
    TORCH_CHECK(device.index() < kDevices, "there is no ", device, ": sim has two devices");
    uncheckedSetDevice(device);
  }

  void uncheckedSetDevice(c10::Device device) const noexcept override {
    current_index = device.has_index() ? device.index() : current_index;
  }

  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device previous = current_device();
    setDevice(device);
    return previous;
  }

  c10::Stream getStream(c10::Device device) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  void synchronizeDevice(c10::DeviceIndex /*index*/) const override {}

  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* /*event*/) const override { return true; }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  c10::DeviceIndex deviceCount() const override { return kDevices; }
  c10::DeviceIndex getCurrentDevice() const override { return current_index; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
};

}  // namespace

c10::Device current_device() {
  return {c10::kPrivateUse1, current_index};
}

void start() {
  static std::once_flag once;
  std::call_once(once, [] {
    TORCH_CHECK(!c10::is_privateuse1_backend_registered(), "torch has one PrivateUse1 slot, and ",
                c10::get_privateuse1_backend(), " has taken it. Use sim in a process of its own.");
    c10::register_privateuse1_backend("sim");
    const c10::impl::DeviceGuardImplRegistrar guard(c10::kPrivateUse1, new Guard);
    at::RegisterPrivateUse1HooksInterface(new Hooks);
    c10::SetAllocator(c10::kPrivateUse1, allocator());
    register_aten_operators();
  });
}

}  // namespace torch_sim
