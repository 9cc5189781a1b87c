#include "voxops/ops/gather/gather.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/zeros.h>

#include "support.h"
#include "voxops/ops/gather/gather_impl.h"
#include "voxops/ops/scatter/grouping_impl.h"

namespace voxops::test {
namespace {

struct GatherSizes {
  int64_t samples = 2;
  int64_t points = 37;
  int64_t results = 70;
  int64_t channels = 8;
  int64_t named = 0;  ///< if not 0, the rows name only so many points, which are then crowded
};

struct GatherForm {
  at::ScalarType dtype;
  at::ScalarType index;
  int64_t terms;  ///< 0 for no weights
  bool channels_first;
  bool is_aligned = true;
};

/// Inputs of small whole numbers, whose sums are exact in any order, and what plain loops make of
/// them. The members have channels last, and are on the host.
class GatherProblem {
 public:
  GatherProblem(const GatherSizes& sizes, const GatherForm& form)
      : form_(form),
        features_(
            random(-3, 4, {sizes.samples, sizes.points, sizes.channels}, at::kFloat, 1).cpu()),
        grad_(random(-3, 4, {sizes.samples, sizes.results, sizes.channels}, at::kFloat, 2).cpu()),
        rows_(random(-1, sizes.named > 0 ? sizes.named : sizes.points + 1,
                     {sizes.samples, sizes.results, std::max<int64_t>(form.terms, 1)}, at::kLong, 3)
                  .cpu()),
        weights_(random(-2, 3, rows_.sizes(), at::kFloat, 4).cpu()),
        results_(at::zeros(grad_.sizes())),
        of_features_(at::zeros(features_.sizes())),
        of_weights_(at::zeros(rows_.sizes())) {
    const Ints rows = ints(rows_);
    const float* features = features_.const_data_ptr<float>();
    const float* grad = grad_.const_data_ptr<float>();
    const float* weights = weights_.const_data_ptr<float>();
    float* results = results_.mutable_data_ptr<float>();
    float* of_features = of_features_.mutable_data_ptr<float>();
    float* of_weights = of_weights_.mutable_data_ptr<float>();
    for (int64_t use = 0; use < std::ssize(rows); ++use) {
      const int64_t result = use / rows_.size(2);
      const int64_t point = result / sizes.results * sizes.points + rows[use];
      const float weight = form.terms > 0 ? weights[use] : 1;
      const bool is_present = rows[use] >= 0 && rows[use] < sizes.points;
      for (int64_t channel = 0; is_present && channel < sizes.channels; ++channel) {
        const int64_t in_result = result * sizes.channels + channel;
        const int64_t in_point = point * sizes.channels + channel;
        results[in_result] += weight * features[in_point];
        of_features[in_point] += weight * grad[in_result];
        of_weights[use] += grad[in_result] * features[in_point];
      }
    }
  }

  void check() const {
    const at::Tensor features = placed(laid_out(features_));
    const at::Tensor grad = placed(laid_out(grad_));
    const at::Tensor rows = placed(rows_.to(form_.index));
    const at::ScalarType wide = at::toOpMathType(form_.dtype);
    const auto weights = form_.terms > 0 ? std::optional(placed(weights_.to(wide))) : std::nullopt;
    const bool first = form_.channels_first;
    EXPECT_TRUE(same(gather_impl(features, rows, weights, first), laid_out(results_)));

    const int64_t points = features_.size(1);
    const at::Tensor sources = number_cells_impl(rows.flatten(1).unsqueeze(2), points);
    const auto [order, offsets] = group_by_index_impl(sources, features_.size(0) * points);
    EXPECT_TRUE(same(gather_backward_impl(grad, weights, sources, order, offsets, points, first),
                     laid_out(of_features_)));
    EXPECT_TRUE(
        same(gather_weight_gradient_impl(grad, features, rows, first), of_weights_.to(wide)));
  }

 private:
  at::Tensor laid_out(const at::Tensor& values) const {
    return (form_.channels_first ? values.transpose(1, 2) : values).to(form_.dtype).contiguous();
  }

  at::Tensor placed(const at::Tensor& tensor) const {
    return form_.is_aligned ? tensor.to(device()) : unaligned(tensor.to(device()));
  }

  static bool same(const at::Tensor& got, const at::Tensor& want) {
    return got.is_contiguous() && got.dtype() == want.dtype() && got.cpu().equal(want);
  }

  GatherForm form_;
  at::Tensor features_;
  at::Tensor grad_;
  at::Tensor rows_;
  at::Tensor weights_;
  at::Tensor results_;
  at::Tensor of_features_;
  at::Tensor of_weights_;
};

/// Checks all three kernels in both layouts, without weights and with `terms` of them.
void check_gathers(const GatherSizes& sizes, at::ScalarType dtype = at::kFloat, int64_t terms = 3,
                   at::ScalarType index = at::kInt, bool is_aligned = true) {
  for (const bool channels_first : {false, true}) {
    for (const int64_t used : {int64_t{0}, terms}) {
      SCOPED_TRACE(testing::Message()
                   << dtype << ", " << sizes.points << " points, " << sizes.results << " results, "
                   << sizes.channels << " channels, " << used
                   << " terms, first: " << channels_first);
      GatherProblem(sizes, {dtype, index, used, channels_first, is_aligned}).check();
    }
  }
}

TEST(Gather, TakesEveryDtypeAndWidth) {
  for (const at::ScalarType dtype : kFloatTypes) {
    for (const int64_t channels : {1, 3, 8, 72, 133}) {
      check_gathers({.channels = channels}, dtype);
    }
  }
}

TEST(Gather, TakesInt64RowsAndUnalignedMemory) {
  for (const at::ScalarType dtype : {at::kHalf, at::kFloat}) {
    check_gathers({}, dtype, 3, at::kLong, /*is_aligned=*/false);
  }
}

TEST(Gather, SumsAnyNumberOfTerms) {
  for (const int64_t terms : {1, 4, 5, 19}) {
    check_gathers({.samples = 3}, at::kFloat, terms);
  }
}

/// Planes that fit in 48 KiB of a GPU's shared memory, in more of it, and in none; then planes with
/// too few uses to be worth staging. The results span several blocks.
TEST(Gather, TakesPlanesOfAnySize) {
  for (const at::ScalarType dtype : {at::kBFloat16, at::kFloat}) {
    check_gathers({.points = 1500, .results = 9001, .channels = 9}, dtype);
    check_gathers({.points = 4096, .results = 8200, .channels = 5}, dtype);
    check_gathers({.points = 15'000, .results = 4500, .channels = 5}, dtype);
    check_gathers({.points = 3000, .results = 50, .channels = 9}, dtype);
  }
}

TEST(Gather, SharesOutPointsWithManyUses) {
  for (const int64_t channels : {3, 24}) {
    check_gathers({.results = 14'000, .channels = channels, .named = 1});
    check_gathers({.results = 2000, .channels = channels, .named = 11}, at::kDouble);
  }
}

TEST(Gather, TakesMoreSamplesThanAGridHasLayers) {
  check_gathers({.samples = 66'000, .points = 2, .results = 1, .channels = 2});
}

TEST(Gather, TakesEmptyAxes) {
  check_gathers({.samples = 0});
  check_gathers({.points = 0});
  check_gathers({.results = 0});
  check_gathers({.channels = 0});
}

TEST(GatherBackward, StaysInBoundsOnBrokenTables) {
  const at::Tensor broken = random(-9000, 9000, {6000}, at::kInt);
  const at::Tensor offsets = random(-9000, 9000, {41}, at::kInt, /*seed=*/2);
  const at::Tensor weights = random(1, 2, {2, 1000, 3}, at::kFloat);
  for (const bool first : {false, true}) {
    const at::Tensor ones = random(1, 2, first ? Ints{2, 4, 1000} : Ints{2, 1000, 4}, at::kFloat);
    const at::Tensor sums = gather_backward_impl(ones, weights, broken, broken, offsets, 20, first);
    EXPECT_EQ(sums.sizes(), (first ? Ints{2, 4, 20} : Ints{2, 20, 4}));
    EXPECT_TRUE(sums.cpu().ge(0).logical_and(sums.cpu().le(6000)).all().item<bool>());
  }
}

TEST(Gather, RoutesGradientsToFeaturesAndWeights) {
  const at::Tensor features = make({10, 20}, at::kFloat, 1).requires_grad_();
  const at::Tensor weights = make({0.5, 0.25, 2}, at::kFloat, 3).requires_grad_();
  const at::Tensor blended = gather(features, make({1, 1, 0}, at::kInt, 3), {.weights = weights});
  EXPECT_EQ(reals(blended), (Reals{35}));
  blended.backward(make({1}, at::kFloat, 1));
  EXPECT_EQ(reals(features.grad()), (Reals{2, 0.75}));
  EXPECT_EQ(reals(weights.grad()), (Reals{20, 20, 10}));
}

}  // namespace
}  // namespace voxops::test
