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

/// `rows`, or a padded copy unless every group starts at a multiple of 16 bytes.
GroupedRows in_whole_chunks(Context& context, FloatType type, const GroupedRows& rows);

/// The weight as the right tiles [group][column tile][offset][depth step], each exactly as it lies
/// in shared memory. For tensor cores, float32 is rounded to TF32.
const char* packed_weight(Context& context, const GatherProduct& product, int columns, int depth,
                          Layout layout);

}  // namespace voxops::cuda
