"""OpenPCDet's extension modules. Their boxes are ours: z is the centre, and yaw turns +x to +y.

Most functions write into tensors that the caller has allocated. They are also told sizes that the
tensors' shapes already give, and do not read those.
"""
