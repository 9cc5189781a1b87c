#include "voxops/ops/convolution/convolution.h"

#include "support.h"
#include "voxops/ops/convolution/convolution_impl.h"

namespace voxops::test {
namespace {

using at::Tensor;

struct Layer {
  int64_t rows;
  int64_t volume;
  int64_t groups;
  int64_t inputs;
  int64_t outputs;
};

constexpr int64_t kSources = 150;
constexpr std::array<Layer, 14> kLayers{{{0, 3, 1, 4, 4},
                                         {200, 35, 1, 3, 17},
                                         {130, 27, 1, 16, 16},
                                         {65, 8, 1, 20, 9},
                                         {17, 35, 1, 32, 32},
                                         {140, 4, 1, 64, 64},
                                         {140, 3, 1, 130, 96},
                                         {130, 2, 1, 72, 256},
                                         {70, 3, 2, 9, 40},
                                         {70, 3, 2, 72, 40},
                                         {70, 3, 16, 1, 1},
                                         {70, 35, 96, 1, 1},
                                         {600, 2, 40, 1, 1},
                                         {70, 3, 3, 2, 3}}};

/// Small whole numbers, so that every sum is exact until it is rounded to the dtype.
struct Operands {
  Layer layer;
  at::ScalarType dtype;
  Tensor features = random(-2, 3, {kSources, layer.groups * layer.inputs}, dtype, 1);
  Tensor weight =
      random(-2, 3, {layer.volume, layer.groups, layer.inputs, layer.outputs}, dtype, 2);
  Tensor table = random(-kSources, kSources + 9, {layer.rows, layer.volume}, at::kInt, 3);
  Tensor grad = random(-2, 3, {layer.rows, layer.groups * layer.outputs}, dtype, 4);

  /// Calls term(output, feature, weight, entry of the weight's gradient) with the place of each.
  template <class Term>
  void for_each_term(const Term& term) const {
    const auto [rows, volume, groups, inputs, outputs] = layer;
    const Ints entries = ints(table);
    for (int64_t entry = 0; entry < rows * volume; ++entry) {
      const int64_t source = entries[entry];
      const int64_t offset = entry % volume;
      for (int64_t channel = 0; source >= 0 && source < kSources && channel < groups * inputs;
           ++channel) {
        const int64_t first = channel / inputs * outputs;
        for (int64_t output = 0; output < outputs; ++output) {
          term(entry / volume * groups * outputs + first + output,
               source * groups * inputs + channel,
               (offset * groups * inputs + channel) * outputs + output,
               (offset * inputs + channel % inputs) * groups * outputs + first + output);
        }
      }
    }
  }

  Reals products() const {
    Reals sums(grad.numel());
    for_each_term([&, x = reals(features), w = reals(weight)](int64_t output, int64_t feature,
                                                              int64_t factor, int64_t) {
      sums[output] += x[feature] * w[factor];
    });
    return sums;
  }

  Reals rounded(const Reals& values) const { return reals(at::tensor(values).to(dtype)); }
  std::vector<Tensor> plan() const { return convolution_plan_impl(table, kSources); }
};

void for_each_layer(const std::function<void(const Operands&)>& check) {
  for (const at::ScalarType dtype : kFloatTypes) {
    for (const Layer& layer : kLayers) {
      SCOPED_TRACE(c10::str(dtype, ", ", layer.groups, " x ", layer.inputs, " x ", layer.outputs));
      check({layer, dtype});
    }
  }
}

TEST(ConvolutionForward, SumsThePresentNeighboursAndAppliesTheEpilogue) {
  for_each_layer([](const Operands& o) {
    Reals sums = o.products();
    EXPECT_EQ(
        reals(convolution_forward_impl(o.features, o.weight, o.table, o.plan(), {}, {}, false)),
        o.rounded(sums));
    const Tensor bias = random(-5, 6, {o.grad.size(1)}, o.dtype);
    const Reals shifts = reals(bias);
    const Reals residual = reals(o.grad);
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] = std::max(sums[i] + shifts[i % shifts.size()] + residual[i], 0.0);
    }
    EXPECT_EQ(reals(convolution_forward_impl(o.features, o.weight, o.table, o.plan(), bias, o.grad,
                                             true)),
              o.rounded(sums));
  });
}

TEST(ConvolutionBackwardInput, TransposesAndMirrorsTheWeight) {
  for_each_layer([](const Operands& o) {
    const Tensor transposed = o.weight.transpose(2, 3).contiguous();
    for (const bool mirrored : {false, true}) {
      EXPECT_EQ(
          reals(convolution_backward_input_impl(
              o.features, mirrored ? transposed.flip(0) : transposed, o.table, o.plan(), mirrored)),
          o.rounded(o.products()));
    }
  });
}

TEST(ConvolutionBackwardWeight, SumsThePairsOfEachOffset) {
  for_each_layer([](const Operands& o) {
    Reals sums(o.weight.numel());
    o.for_each_term([&, x = reals(o.features), dy = reals(o.grad)](int64_t output, int64_t feature,
                                                                   int64_t, int64_t entry) {
      sums[entry] += x[feature] * dy[output];
    });
    EXPECT_EQ(reals(convolution_backward_weight_impl(o.features, o.grad, o.table,
                                                     convolution_pairs_impl(o.table, kSources),
                                                     o.layer.groups)),
              o.rounded(sums));
  });
}

TEST(ConvolutionPairs, AreListedByOffsetAndRow) {
  const std::vector<Tensor> pairs =
      convolution_pairs_impl(make({2, -1, 0, 7, -1, 1, 0, -1, -1}, at::kInt, 3), 3);
  EXPECT_EQ(ints(pairs[1]), (Ints{0, 2, 2, 4}));
  EXPECT_EQ(ints(pairs[0].narrow(0, 0, 4)), (Ints{2, 0, 0, 2, 0, 0, 1, 1}));
}

TEST(ConvolutionPath, NamesTheCodeThatRuns) {
  const std::string channelwise = convolution_path_impl(random(0, 1, {3, 8, 1, 1}, at::kFloat));
  const std::string full = convolution_path_impl(random(0, 1, {3, 1, 8, 8}, at::kFloat));
  if (convolution_forward_impl.has_kernel(device().type())) {
    EXPECT_EQ(channelwise, "direct");
    EXPECT_NE(full, channelwise);
  } else {
    EXPECT_EQ(full, "composed");
  }
}

TEST(Convolve, GoesDownAndComesBackWithGradients) {
  CoordinateManager manager(1);
  const CoordinateMapKey fine = manager.insert(make({0, -1, 0, 0, 0, 1}, at::kInt, 2)).key;
  const Tensor features = make({1, 2, 4}, at::kFloat, 1).requires_grad_();
  const Tensor weight = make({1, 10}, at::kFloat).view({2, 1, 1}).requires_grad_();
  const ConvolutionOptions halve{.region = KernelRegion::cube({2}), .stride = {2}};
  const Convolved coarse = convolve(manager, fine, features, weight, halve);
  EXPECT_EQ(reals(coarse.features), (Reals{10, 42}));
  const Convolved back = convolve_transpose(manager, coarse.key, coarse.features, weight, halve);
  EXPECT_EQ(back.key, fine);
  EXPECT_EQ(reals(back.features), (Reals{100, 42, 420}));
  back.features.sum().backward();
  EXPECT_EQ(reals(features.grad()), (Reals{100, 11, 110}));
  EXPECT_EQ(reals(weight.grad()), (Reals{64, 106}));
}

}  // namespace
}  // namespace voxops::test
