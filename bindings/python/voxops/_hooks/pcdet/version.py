"""`pcdet.version`, which OpenPCDet's build would have written."""

__version__ = "0.6.0"
