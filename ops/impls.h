#pragma once

// Every `_impl` and REGISTER_DEVICE_IMPL: the one header that a backend needs.

#include "voxops/ops/boxes/nms_impl.h"
#include "voxops/ops/boxes/overlap_impl.h"
#include "voxops/ops/common/capture_impl.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/ops/dense/dense_impl.h"
#include "voxops/ops/interpolation/interpolation_impl.h"
#include "voxops/ops/masked/masked_impl.h"
#include "voxops/ops/normalization/batch_norm_impl.h"
#include "voxops/ops/points/neighbors_impl.h"
#include "voxops/ops/points/pulls_impl.h"
#include "voxops/ops/points/sampling_impl.h"
#include "voxops/ops/pool/pool_impl.h"
#include "voxops/ops/quantize/quantize_impl.h"
#include "voxops/ops/regions/regions_impl.h"
#include "voxops/ops/scatter/grouping_impl.h"
#include "voxops/ops/scatter/scatter_impl.h"
#include "voxops/ops/voxelize/voxelize_impl.h"
#include "voxops/registry/registration.h"
