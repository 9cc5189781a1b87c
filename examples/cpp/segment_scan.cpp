// Labels each point of a scan with a packaged network, on the device that it was packaged for.
//
// Usage: segment_scan PACKAGE SCAN COLUMNS LABELS
//
// PACKAGE comes from examples/package.py. SCAN is a file of float32 rows with COLUMNS values, x, y
// and z first, as KITTI's are. LABELS receives an int32 for each row: -1 if a value that the
// network reads is not finite, or lies beyond 1e7.

#include <ATen/ops/from_file.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <voxops/ops/voxops.h>

#include <charconv>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string_view>

namespace {

int64_t parse_count(std::string_view text) {
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  TORCH_CHECK(end == text.data() + text.size() && count >= 3 && count <= 1024,
              "COLUMNS must be a number from 3 to 1024, got '", text, "'");
  return count;
}

at::Tensor read_scan(const std::string& path, int64_t columns) {
  const auto bytes = static_cast<int64_t>(std::filesystem::file_size(path));
  const int64_t row_bytes = columns * static_cast<int64_t>(sizeof(float));
  TORCH_CHECK(bytes > 0 && bytes % row_bytes == 0, path, " has ", bytes,
              " bytes, which is no whole number of rows with ", columns, " float32 values");
  return at::from_file(path, /*shared=*/false, bytes / row_bytes * columns, at::kFloat)
      .view({-1, columns});
}

void write_labels(const std::string& path, const at::Tensor& labels) {
  std::ofstream file(path, std::ios::binary);
  file.write(static_cast<const char*>(labels.const_data_ptr()),
             static_cast<std::streamsize>(labels.nbytes()));
  TORCH_CHECK(file.flush(), "cannot write ", path);
}

at::Tensor segment(const std::string& package, const at::Tensor& scan) {
  // The package calls voxops' operators by name. This call keeps their library linked.
  TORCH_CHECK(!voxops::backends().empty(), "voxops found no backend beside its library");
  TORCH_CHECK(std::filesystem::is_regular_file(package), "there is no package ", package);
  torch::inductor::AOTIModelPackageLoader network(package);
  auto metadata = network.get_metadata();
  TORCH_CHECK(metadata.contains("columns"), package, " does not come from examples/package.py");
  const int64_t columns = parse_count(metadata["columns"]);
  TORCH_CHECK(scan.size(1) >= columns, "the network reads ", columns, " columns, and the scan has ",
              scan.size(1));

  // AOTInductor only logs an operator's exception, so the input is made valid before the call.
  constexpr double kFarthest = 1e7;
  const at::Tensor points = scan.narrow(1, 0, columns);
  const at::Tensor is_valid = points.abs().lt(kFarthest).all(1);
  const at::Tensor valid = points.index({is_valid}).to(c10::Device(metadata["AOTI_DEVICE_KEY"]));
  const at::Tensor scores = network.run({valid})[0];
  return scan.new_full({scan.size(0)}, -1, at::kInt)
      .masked_scatter_(is_valid, scores.argmax(1).to(at::kCPU, at::kInt));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    TORCH_CHECK(argc == 5, "usage: segment_scan PACKAGE SCAN COLUMNS LABELS");
    const at::Tensor labels = segment(argv[1], read_scan(argv[2], parse_count(argv[3])));
    write_labels(argv[4], labels);
    const at::Tensor counts = labels.masked_select(labels.ge(0)).bincount();
    std::cout << "points of each class: "
              << at::IntArrayRef(counts.const_data_ptr<int64_t>(), counts.numel()) << '\n';
    return 0;
  } catch (const c10::Error& error) {
    std::cerr << error.what_without_backtrace() << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
  }
  return 1;
}
