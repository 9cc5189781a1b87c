#include <ATen/ops/empty.h>

#include "support.h"
#include "voxops/ops/impls.h"
#include "voxops/registry/backends.h"

namespace voxops::test {
namespace {

Backend load(const std::string& name) {
  return load_backend(VOXOPS_TEST_MODULES "/" + name + ".so");
}

TEST(LoadBackend, TakesAFileWrittenForMmcv) {
  EXPECT_EQ(load("mmcv_style").impls.size(), 7);
  EXPECT_EQ(load_backend("mmcv_style").state, BackendState::loaded);
  at::Tensor t = at::empty({1}, at::device(at::kMeta));
  EXPECT_EQ(hard_voxelize_forward_impl(t, t, t, t, {}, {}, 6, 7, 3), 42);
  EXPECT_EQ(dynamic_point_to_voxel_forward_impl(t, t, MAX).size(), 7);
  dynamic_voxelize_forward_impl(t, t, {}, {}, 3);
  EXPECT_EQ(t.size(0), 3);
  dynamic_point_to_voxel_backward_impl(t, t, t, t, t, t, MEAN);
  EXPECT_EQ(t.size(0), 7);
  masked_im2col_forward_impl(t, t, t, t, 5, 1, 0, 0);
  EXPECT_EQ(t.size(0), 5);
  masked_col2im_forward_impl(t, t, t, t, 1, 1, 9);
  EXPECT_EQ(t.size(0), 9);
}

TEST(LoadBackend, InstallsNothingOfAModuleThatRegistersTwice) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(
        fails_with([] { load("twice"); }, {"unique_rows_impl", "already registered for ipu"}));
  }
  EXPECT_FALSE(unique_rows_impl.has_kernel(at::kIPU));
}

TEST(LoadBackend, InstallsNothingOfAModuleBuiltAgainstAnotherSignature) {
  EXPECT_TRUE(fails_with([] { load("other_signature"); },
                         {"another signature of unique_rows_impl", "int (*)(", "Rebuild"}));
  EXPECT_FALSE(unique_rows_impl.has_kernel(at::kIPU));
  EXPECT_FALSE(pool_backward_impl.has_kernel(at::kIPU));
}

TEST(LoadBackend, GivesEachFailureItsCause) {
  EXPECT_TRUE(fails_with([] { load("absent"); }, {"there is no file"}));
  EXPECT_TRUE(fails_with([] { load_backend("absent"); }, {"no backend is named 'absent'"}));
  EXPECT_TRUE(fails_with([] { load("no_entry"); }, {"no voxops_backend_entry"}));
  EXPECT_TRUE(
      fails_with([] { load("other_interface"); }, {"built for backend interface", "Rebuild"}));
  EXPECT_TRUE(fails_with([] { load("other_torch"); }, {"against torch 1.0.0", "Rebuild"}));
  EXPECT_TRUE(fails_with([] { load("unresolved"); }, {"undefined symbol", "from_a_missing_sdk"}));
}

TEST(LoadBackend, AMissingKernelNamesTheBackendsThatFailed) {
  EXPECT_THROW(load("other_torch"), c10::Error);
  EXPECT_TRUE(fails_with([] { unique_rows_impl(at::empty({1, 1}, at::device(at::kMeta))); },
                         {"not found", "other_torch backend is not loaded", "torch 1.0.0"}));
}

}  // namespace
}  // namespace voxops::test
