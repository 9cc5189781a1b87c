#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Device.h>

namespace torch_sim {

inline constexpr c10::DeviceIndex kDevices = 2;

c10::Device current_device();
c10::Allocator* allocator();
void register_aten_operators();

}  // namespace torch_sim
