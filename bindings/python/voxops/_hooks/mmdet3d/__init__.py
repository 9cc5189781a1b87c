"""The compiled modules of mmdetection3d's projects."""
