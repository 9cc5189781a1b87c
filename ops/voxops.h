#pragma once

// Every operator, for C++ programs. Each picks its backend from its tensors' device.

#include "voxops/ops/boxes/nms.h"
#include "voxops/ops/boxes/overlap.h"
#include "voxops/ops/broadcast/broadcast.h"
#include "voxops/ops/convolution/convolution.h"
#include "voxops/ops/coordinates/manager.h"
#include "voxops/ops/gather/gather.h"
#include "voxops/ops/interpolation/interpolation.h"
#include "voxops/ops/masked/masked.h"
#include "voxops/ops/normalization/instance_norm.h"
#include "voxops/ops/points/neighbors.h"
#include "voxops/ops/points/sampling.h"
#include "voxops/ops/pool/pool.h"
#include "voxops/ops/quantize/quantize.h"
#include "voxops/ops/regions/regions.h"
#include "voxops/ops/scatter/grouping.h"
#include "voxops/ops/scatter/scatter.h"
#include "voxops/ops/segments/segments.h"
#include "voxops/ops/voxelize/voxelize.h"
#include "voxops/registry/backends.h"
