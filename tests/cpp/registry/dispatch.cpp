#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/ops/empty.h>

#include "support.h"
#include "voxops/registry/registration.h"

namespace voxops {
namespace {

using Probe = int(const at::Tensor&, int, const std::optional<at::Tensor>&, at::TensorList);

template <int kAnswer>
int answer(const at::Tensor& /*first*/, int added, const std::optional<at::Tensor>& /*maybe*/,
           at::TensorList /*list*/) {
  return kAnswer + added;
}

at::Tensor on(c10::DeviceType type) {
  return at::empty({1}, at::device(type));
}

DeviceTable<Probe> required_impl("required_impl");
DeviceTable<Probe> fused_impl("fused_impl", answer<10>);

REGISTER_DEVICE_IMPL(required_impl, CPU, answer<20>);
REGISTER_DEVICE_IMPL(fused_impl, CPU, answer<30>);

TEST(DeviceTable, PrefersTheDevicesKernelToTheDefault) {
  EXPECT_EQ(required_impl(on(at::kCPU), 1, {}, {}), 21);
  EXPECT_EQ(fused_impl(on(at::kCPU), 2, {}, {}), 32);
  EXPECT_EQ(fused_impl(on(at::kMeta), 3, {}, {}), 13);
}

TEST(DeviceTable, RanksAStandInBetweenTheDevicesKernelAndTheDefault) {
  DeviceTable<Probe> table("table", answer<10>);
  table.install_stand_in(at::kCPU, reinterpret_cast<registry::ErasedKernel>(answer<20>));
  EXPECT_EQ(table(on(at::kCPU), 0, {}, {}), 20);
  EXPECT_EQ(table(on(at::kMeta), 0, {}, {}), 10);
  registry::register_kernel<answer<30>>(table, at::kCPU);
  EXPECT_EQ(table(on(at::kCPU), 0, {}, {}), 30);
}

TEST(DeviceTable, RefusesATensorWithoutMemory) {
  const at::Tensor wrapped = at::functionalization::impl::to_functional_tensor(on(at::kCPU));
  const at::Tensor freed = on(at::kCPU);
  freed.storage().set_data_ptr_noswap(at::DataPtr(nullptr, at::kCPU));
  for (const at::Tensor& tensor : {wrapped, freed}) {
    EXPECT_TRUE(test::fails_with([&] { required_impl(on(at::kCPU), 0, {}, {tensor}); },
                                 {"required_impl: argument 3 has no memory"}));
  }
  EXPECT_EQ(required_impl(at::empty({0}), 0, {}, {}), 20);
}

TEST(DeviceTable, FindsTheDeviceInAnyArgument) {
  EXPECT_EQ(fused_impl({}, 0, on(at::kMeta), {}), 10);
  EXPECT_EQ(fused_impl({}, 0, {}, {on(at::kCPU)}), 30);
  EXPECT_TRUE(test::fails_with([] { fused_impl({}, 0, {}, {}); }, {"no argument is a defined"}));
}

TEST(DeviceTable, RefusesMixedDevicesInOptionalsAndLists) {
  const at::Tensor cpu = on(at::kCPU);
  const at::Tensor meta = on(at::kMeta);
  EXPECT_TRUE(test::fails_with([&] { required_impl(cpu, 0, meta, {}); },
                               {"required_impl: at argument 2, inconsistent device: meta vs cpu"}));
  EXPECT_TRUE(test::fails_with([&] { required_impl(cpu, 0, cpu, {cpu, meta}); }, {"argument 3"}));
}

TEST(DeviceTable, SaysWhoHasAMissingKernel) {
  EXPECT_TRUE(test::fails_with([] { required_impl(on(at::kMeta), 0, {}, {}); },
                               {"required_impl: implementation for device meta not found",
                                "backends that have it: cpu", "Move the tensors"}));
}

TEST(DeviceTable, KeepsTheFirstOfTwoRegistrations) {
  EXPECT_TRUE(
      test::fails_with([] { registry::register_kernel<answer<0>>(required_impl, at::kCPU); },
                       {"required_impl is already registered for cpu"}));
  EXPECT_EQ(required_impl(on(at::kCPU), 0, {}, {}), 20);
}

}  // namespace
}  // namespace voxops
