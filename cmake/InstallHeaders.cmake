# Runs at install time, with `source_dir` set. An installed header must keep its path for good, so
# only those listed here are installed, with all that they include. The others stay private.
cmake_minimum_required(VERSION 3.25)

set(waiting
  ops/voxops.h
  ops/impls.h
  ops/boxes/gradient_formula.h  # The contract in overlap_impl.h refers to it.
  registry/backend_entry.h
  # The rest are listed because 0.1.0 installed them.
  ops/common/argument.h
  ops/common/derivative.h
  ops/common/gather.h
  ops/common/output_buffer.h
  ops/common/torch_operator.h
  ops/convolution/convolve_tables.h
  ops/convolution/parameters.h
  ops/coordinates/column_steps.h
  ops/coordinates/coordinate_sets.h
  ops/coordinates/coordinate_table.h
  ops/masked/masked_mmcv.h
  ops/normalization/batch_norm.h
  ops/pool/pool_windows.h
  ops/quantize/cell.h
  ops/quantize/row_hash.h
  ops/scatter/scatter_mmcv.h
  ops/scatter/sort_key.h
  ops/voxelize/voxelize_mmcv.h
  registry/module_loader.h)

set(installed "")
while(waiting)
  list(POP_FRONT waiting header)
  if(header IN_LIST installed)
    continue()
  endif()
  list(APPEND installed "${header}")
  cmake_path(GET header PARENT_PATH folder)
  file(INSTALL "${source_dir}/${header}"
    DESTINATION "${CMAKE_INSTALL_PREFIX}/include/voxops/${folder}")
  file(STRINGS "${source_dir}/${header}" includes REGEX "^#include \"voxops/")
  list(TRANSFORM includes REPLACE "^#include \"voxops/([^\"]+)\".*" "\\1")
  list(APPEND waiting ${includes})
endwhile()
