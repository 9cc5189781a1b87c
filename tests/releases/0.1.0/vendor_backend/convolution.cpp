// Convolution that reads its pairs from plans of the vendor's own, and never from the table.

#include "host.h"

namespace vendor {
namespace {

/// No precision lower than float32 holds this, so it shows if autocast touches a plan.
constexpr float kSeal = 1.000001F;

/// For each entry that is no gap: its offset and target (int32 [P, 2]) and its source (int64 [P]).
/// Then the seal (float32 [1]).
std::vector<Tensor> list_entries(const Tensor& table, int64_t sources) {
  const Ints entries(table);
  std::vector<int32_t> places;
  Row rows;
  for (int32_t target = 0; target < entries.rows(); ++target) {
    for (int32_t offset = 0; offset < entries.columns(); ++offset) {
      if (const int64_t source = entries[target][offset]; source >= 0 && source < sources) {
        places.insert(places.end(), {offset, target});
        rows.push_back(source);
      }
    }
  }
  return {at::tensor(places).view({std::ssize(rows), 2}).to(table.device()),
          at::tensor(rows).to(table.device()), at::tensor(kSeal).to(table.device())};
}

/// The same, and whether each entry is present (bool [M, K]). The two plans thus differ.
std::vector<Tensor> list_pairs(const Tensor& table, int64_t sources) {
  std::vector<Tensor> plan = list_entries(table, sources);
  plan.push_back(table.ge(0).logical_and(table.lt(sources)));
  return plan;
}

/// Calls body(offset, target, source) for each entry.
template <class Body>
void for_each_entry(at::TensorList plan, const Body& body) {
  check_plan(plan, {{at::kInt, 2}, {at::kLong, 1}, {at::kFloat, 1}});
  TORCH_CHECK(plan[2].item<float>() == kSeal, "vendor: the seal of a plan has changed");
  const Ints places(plan[0]);
  const Ints sources(plan[1]);
  for (int64_t entry = 0; entry < places.rows(); ++entry) {
    body(places[entry][0], places[entry][1], *sources[entry]);
  }
}

/// Calls body(input channel, its place in the group, output channel) for each product of a matrix.
template <class Body>
void for_each_product(int64_t groups, int64_t inputs, int64_t outputs, const Body& body) {
  for (int64_t input = 0; input < groups * inputs; ++input) {
    const int64_t first = input / inputs * outputs;
    const int64_t place = input % inputs;
    for (int64_t output = first; output < first + outputs; ++output) {
      body(input, place, output);
    }
  }
}

Tensor convolve(const Tensor& features, const Tensor& weight, const Tensor& neighbors,
                at::TensorList plan, const OptionalTensor& bias, const OptionalTensor& residual,
                bool relu) {
  const Reals values(features);
  const Reals matrices(weight.transpose(1, 2));
  const Reals sums(neighbors.size(0), weight.size(1) * weight.size(3));
  for_each_entry(plan, [&](int64_t offset, int64_t target, int64_t source) {
    for_each_product(weight.size(1), weight.size(2), weight.size(3),
                     [&](int64_t input, int64_t place, int64_t output) {
                       sums[target][output] += values[source][input] *
                                               matrices[offset][place * sums.columns() + output];
                     });
  });
  Tensor result = sums.as(features.options().dtype(at::kDouble));
  for (const OptionalTensor& term : {bias, residual}) {
    result = term ? result.add(*term) : result;
  }
  return (relu ? result.relu() : result).to(features.scalar_type());
}

Tensor weight_gradient(const Tensor& features, const Tensor& grad, const Tensor& neighbors,
                       at::TensorList pairs, int64_t groups) {
  check_plan(pairs, {{at::kInt, 2}, {at::kLong, 1}, {at::kFloat, 1}, {at::kBool, 2}});
  TORCH_CHECK(pairs[3].sum().item<int64_t>() == pairs[1].size(0), "vendor: the pairs disagree");
  const Reals values(features);
  const Reals upstream(grad);
  const int64_t inputs = values.columns() / groups;
  const Reals sums(neighbors.size(1), inputs * upstream.columns());
  for_each_entry(pairs.slice(0, 3), [&](int64_t offset, int64_t target, int64_t source) {
    for_each_product(groups, inputs, upstream.columns() / groups,
                     [&](int64_t input, int64_t place, int64_t output) {
                       sums[offset][place * upstream.columns() + output] +=
                           values[source][input] * upstream[target][output];
                     });
  });
  return sums.as(features.options()).view({sums.rows(), inputs, upstream.columns()});
}

}  // namespace

REGISTER_DEVICE_IMPL(convolution_plan_impl, PrivateUse1, list_entries);
REGISTER_DEVICE_IMPL(convolution_pairs_impl, PrivateUse1, list_pairs);
REGISTER_DEVICE_IMPL(convolution_forward_impl, PrivateUse1, convolve);
REGISTER_DEVICE_IMPL(convolution_backward_weight_impl, PrivateUse1, weight_gradient);

}  // namespace vendor
