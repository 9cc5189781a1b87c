"""`voxops.capture`: a network's inference on buffers of fixed capacity, as one CUDA graph.

`program.py` exports the model, and `rewrites.py` fuses its layers. Every size in that program is an
expression in symbols. A `Run` gives each symbol a *capacity*, which sizes the tensors, and a
*count* on the device, which says how many rows are *live*. The others are *padding*.

An operator that meets padding needs a rule, from `torch_rules.py` or `voxops_rules.py`, and is
refused without one. `replay.py` records a run, and `captured.py` picks the one that suits a scene.
"""
