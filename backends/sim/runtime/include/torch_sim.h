#pragma once

namespace torch_sim {

/// Makes "sim" torch's PrivateUse1 device, with two indices. Calling it again does nothing.
/// It throws if another device has that slot, and must come before the process's first backward().
[[gnu::visibility("default")]] void start();

}  // namespace torch_sim
