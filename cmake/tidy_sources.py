"""tidy_sources.py BUILD SOURCE...: list the build's batches, and the sources that are in none.

clang-tidy spends most of its time on torch's headers, which a batch reads once.
"""

import json
import re
import sys
from pathlib import Path

build, *sources = map(Path, sys.argv[1:])
compiled = {
    Path(entry["file"]) for entry in json.loads((build / "compile_commands.json").read_text())
}
remaining = {source.resolve() for source in sources}
batches = [path for path in compiled if path.parent.name == "Unity"]
members = {
    batch: set(map(Path, re.findall(r'#include "(.*)"', batch.read_text()))) for batch in batches
}
for batch in sorted(batches, key=lambda batch: (-len(members[batch]), batch)):
    if members[batch] & remaining:
        print(batch)
        remaining -= members[batch]
for source in sorted(remaining):
    print(source)
