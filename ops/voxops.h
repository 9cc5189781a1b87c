#pragma once

// Every operator, for C++ programs. Each picks its backend from its tensors' device.

#include "voxops/ops/quantize/quantize.h"
#include "voxops/ops/scatter/grouping.h"
#include "voxops/ops/scatter/scatter.h"
#include "voxops/ops/voxelize/voxelize.h"
#include "voxops/registry/backends.h"
