"""The import hook, which gives frameworks our operators under the names that they import.

`table.py` lists the names, and `finder.py` answers for them when they are imported. Neither imports
anything else of voxops, so that `_voxops_startup` can load the two while Python starts.
`install.py` switches the hook on for a process, and `startup_file.py` for an environment. The other
files are *adapters*: ordinary modules, which are imported when their name first is.

- A line in `table.SERVED` makes `import NAME` give the adapter itself, unless a real module of that
  name is installed. If the adapter is a package, the public submodules that it has imported appear
  under NAME too. A submodule with a line of its own is served whenever its parent is.
- A line in `table.WRAPPERS` lets a real module load, and then points some of its names at an
  adapter's. That is for Python functions that assume CUDA, or a compiled module that is absent.
- An adapter that has only some of its original's names ends with `__getattr__ = lacking(...)`,
  from `lacking.py`. The other names then import, and raise when they are called.
"""
