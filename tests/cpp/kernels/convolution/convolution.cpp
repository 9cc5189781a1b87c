#include "voxops/ops/convolution/convolution.h"

#include <ATen/OpMathType.h>

#include <cmath>
#include <limits>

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

/// Which of the optional steps a normalised convolution takes.
struct Steps {
  bool bias = false;
  bool scale = false;
  bool shift = false;
  bool residual = false;
  bool relu = false;
};

constexpr std::array<Steps, 5> kSteps{
    {{},
     {.bias = true, .relu = true},
     {.scale = true, .residual = true},
     {.shift = true, .residual = true, .relu = true},
     {.bias = true, .scale = true, .shift = true, .residual = true, .relu = true}}};

double epsilon_of(at::ScalarType dtype) {
  switch (dtype) {
    case at::kHalf:
      return std::numeric_limits<at::Half>::epsilon();
    case at::kBFloat16:
      return std::numeric_limits<at::BFloat16>::epsilon();
    case at::kFloat:
      return std::numeric_limits<float>::epsilon();
    default:
      return std::numeric_limits<double>::epsilon();
  }
}

/// A sum, beside the sum of its terms' magnitudes, to which its rounding error is proportional.
struct Total {
  double value = 0;
  double magnitude = 0;

  void add(double term) {
    value += term;
    magnitude += std::abs(term);
  }

  void multiply(double factor) {
    value *= factor;
    magnitude *= std::abs(factor);
  }
};

/// Compares convolution_normalized_impl with its separate steps, applied to the exact `products`.
void expect_normalized(const Operands& o, const std::vector<Total>& products,
                       at::ScalarType kept_as, Steps steps) {
  constexpr double kEps = 0.3;
  const int64_t channels = o.grad.size(1);
  const auto if_taken = [](bool taken, const Tensor& operand) {
    return taken ? std::optional(operand) : std::nullopt;
  };
  const Tensor bias = unaligned(random(-50, 50, {channels}, o.dtype, 5));
  const Tensor mean = unaligned(random(-50, 50, {channels}, kept_as, 6));
  const Tensor variance = unaligned(random(0, 20, {channels}, kept_as, 7));
  const Tensor scale = unaligned(random(-3, 4, {channels}, kept_as, 8));
  const Tensor shift = unaligned(random(-50, 50, {channels}, kept_as, 9));
  const Tensor residual = random(-50, 50, o.grad.sizes(), o.dtype, 10);
  const Tensor result = convolution_normalized_impl(
      o.features, o.weight, o.table, o.plan(), if_taken(steps.bias, bias), mean, variance,
      if_taken(steps.scale, scale), if_taken(steps.shift, shift), kEps,
      if_taken(steps.residual, residual), steps.relu);
  ASSERT_EQ(result.sizes(), o.grad.sizes());
  ASSERT_EQ(result.scalar_type(), o.dtype);

  // A rounding costs half an epsilon. Each of the four steps may round to the dtype, and the factor
  // takes several more roundings in the type of the arithmetic.
  const double tolerance = 2 * epsilon_of(o.dtype) + 4 * epsilon_of(at::toOpMathType(o.dtype));
  const Reals actual = reals(result);
  const Reals biases = reals(bias);
  const Reals means = reals(mean);
  const Reals variances = reals(variance);
  const Reals scales = reals(scale);
  const Reals shifts = reals(shift);
  const Reals residuals = reals(residual);
  for (size_t i = 0; i < products.size(); ++i) {
    const size_t channel = i % channels;
    Total total = products[i];
    total.add(steps.bias ? biases[channel] : 0);
    total.add(-means[channel]);
    total.multiply((steps.scale ? scales[channel] : 1) / std::sqrt(variances[channel] + kEps));
    total.add(steps.shift ? shifts[channel] : 0);
    total.add(steps.residual ? residuals[i] : 0);
    ASSERT_NEAR(actual[i], steps.relu ? std::max(total.value, 0.0) : total.value,
                tolerance * total.magnitude)
        << "row " << i / channels << ", channel " << channel;
  }
}

TEST(ConvolutionNormalized, MatchesTheSeparateStepsWithinRounding) {
  for_each_layer([](const Operands& o) {
    std::vector<Total> products(o.grad.numel());
    o.for_each_term([&, x = reals(o.features), w = reals(o.weight)](int64_t output, int64_t feature,
                                                                    int64_t factor, int64_t) {
      products[output].add(x[feature] * w[factor]);
    });
    for (size_t i = 0; i < kSteps.size(); ++i) {
      SCOPED_TRACE(c10::str("steps ", i));
      expect_normalized(o, products, o.dtype, kSteps[i]);
      expect_normalized(o, products, at::kFloat, kSteps[i]);
    }
    Operands awkward = o;
    awkward.features = unaligned(o.features);
    awkward.weight = unaligned(o.weight.permute({3, 2, 1, 0})).permute({3, 2, 1, 0});
    SCOPED_TRACE("unaligned features and a strided weight");
    expect_normalized(awkward, products, at::kFloat, kSteps.back());
  });
}

TEST(ConvolutionNormalized, NormalisesARowWithoutNeighboursAndKeepsNaN) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const Tensor table = make({-1, 0}, at::kInt, 1);
    const Reals result = reals(convolution_normalized_impl(
        make({std::nan("")}, dtype, 1), make({1}, dtype).view({1, 1, 1, 1}), table,
        convolution_plan_impl(table, 1), {}, /*mean=*/make({-6}, dtype),
        /*variance=*/make({3}, dtype), {}, {}, /*eps=*/1, {}, /*relu=*/true));
    EXPECT_EQ(result[0], 3);
    EXPECT_TRUE(std::isnan(result[1]));
  }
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
