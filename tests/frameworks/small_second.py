"""A config of mmdetection3d: its SECOND, made small enough to learn the generated cars on a CPU."""

_base_ = ["mmdet3d::second/second_hv_secfpn_8xb6-80e_kitti-3d-car.py"]

extent = [4.0, -6.4, -3.0, 20.0, 6.4, 1.0]
norm = {"eps": 1e-3, "momentum": 0.1}  # The stock momentum takes thousands of steps to settle.
model = {
    "data_preprocessor": {
        "voxel_layer": {"point_cloud_range": extent, "voxel_size": [0.05, 0.05, 0.1]}
    },
    "middle_encoder": {"sparse_shape": [41, 256, 320], "norm_cfg": {"type": "BN1d", **norm}},
    "backbone": {
        "layer_nums": [2, 2],
        "out_channels": [32, 64],
        "norm_cfg": {"type": "BN", **norm},
    },
    "neck": {"in_channels": [32, 64], "out_channels": [32, 32], "norm_cfg": {"type": "BN", **norm}},
    "bbox_head": {
        "in_channels": 64,
        "feat_channels": 64,
        "anchor_generator": {"ranges": [[4.0, -6.4, -1.78, 20.0, 6.4, -1.78]]},
    },
}

pipeline = [
    {"type": "LoadPointsFromFile", "coord_type": "LIDAR", "load_dim": 4, "use_dim": 4},
    {"type": "LoadAnnotations3D", "with_bbox_3d": True, "with_label_3d": True},
    {"type": "PointShuffle"},
    {"type": "Pack3DDetInputs", "keys": ["points", "gt_bboxes_3d", "gt_labels_3d"]},
]
train_dataloader = {
    "batch_size": 2,
    "num_workers": 2,
    "dataset": {"dataset": {"pipeline": pipeline}},
}
val_cfg = val_dataloader = val_evaluator = None  # tools/test.py gives the score.
default_hooks = {"logger": {"interval": 1}, "checkpoint": {"interval": 40}}
randomness = {"seed": 0}
