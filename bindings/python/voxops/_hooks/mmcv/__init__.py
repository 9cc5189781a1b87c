"""What mmcv-lite lacks. Most of it needs no adapter, since `voxops.mmcv` has the same names."""
