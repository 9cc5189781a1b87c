#pragma once

// Copies that bring operands into the form that tiles are loaded from. They live in scratch memory.

#include "convolution/arguments.h"

namespace voxops::cuda {

/// How a tile holds its operand.
enum class Layout : std::uint8_t {
  by_result,  ///< a row for each row or column of the result
  by_depth,   ///< a row for each term of the sums
};

/// The smallest pitch of whole 16-byte chunks for so many channels.
int chunked_pitch(FloatType type, int channels);

/// `rows` itself if every group starts at a multiple of 16 bytes, and otherwise a padded copy.
GroupedRows in_whole_chunks(Context& context, FloatType type, const GroupedRows& rows);

/// The right tile of a step of gather_product.
struct WeightTile {
  int columns;  ///< output channels
  int depth;    ///< input channels
  Layout layout;
  bool interleaved;  ///< whether its columns are in the order of interleaved_channel()
};

/// Tensor cores deal each run of 8 columns out to four lanes, in pairs. If `column` of the weight's
/// tile holds this channel, the pairs of one lane make up packs of `lanes` neighbouring channels.
constexpr int interleaved_channel(int column, int lanes) {
  const int place = column % (4 * lanes);
  return column - place + place % 8 / 2 * lanes + place / 8 * 2 + place % 2;
}

/// The weight as the right tiles [group][column tile][offset][depth step], each exactly as it lies
/// in shared memory. For tensor cores, float32 is rounded to TF32. The stream's next kernel may
/// overlap the packing.
///
/// After the tiles comes a zeroed counter for each group and column tile, through which the blocks
/// of persistent_product claim their work.
void* pack_tiles(Context& context, const GatherProduct& product, WeightTile tile,
                 const AllocateBytes& allocate);

inline AllocateBytes from_scratch(Context& context) {
  return [&context](int64_t bytes) { return std::get<0>(context.scratch<char>(bytes)); };
}

/// A weight as [offset][input][output channel of any group], in whole chunks of channels.
struct DirectWeight {
  const void* data;
  int inputs;
  int outputs;  ///< of a group
  int64_t offset_step;
  int64_t input_step;
};

/// `weight` itself if it already has that layout, and otherwise a copy.
DirectWeight direct_weight(Context& context, FloatType type, const Weight& weight);

}  // namespace voxops::cuda
