"""Print frontend/ops/text/unicode_classes.def from a folder of the Unicode Character Database.

Debian's package unicode-data has one in /usr/share/unicode.
"""

import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

ENTRY = re.compile(r"^([0-9A-F]+)(?:\.\.([0-9A-F]+))? *; (\w+)", re.MULTILINE)
UNASSIGNED = "Cn"  # RE2 has no such class, and leaves it out of C.


def spell(ranges: list[tuple[int, int]]) -> str:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        joins = merged and merged[-1][1] + 1 == low
        merged.append((merged.pop()[0] if joins else low, high))
    return " ".join(f"{low:x}" if low == high else f"{low:x}-{high:x}" for low, high in merged)


def main(folder: Path) -> None:
    categories = (folder / "extracted/DerivedGeneralCategory.txt").read_text()
    classes = defaultdict(list)
    for text in categories, (folder / "Scripts.txt").read_text():
        for low, high, name in ENTRY.findall(text):
            if name != UNASSIGNED:
                for each in (name, name[0]) if text is categories else (name,):
                    classes[each].append((int(low, 16), int(high or low, 16)))
    version = re.findall(r"\d+\.\d+", categories)[0]
    print(f"// The general categories and scripts of Unicode {version}, as hexadecimal ranges.")
    print("// scripts/unicode_classes.py wrote this from data that is © Unicode, Inc., under the")
    print("// Unicode License.")
    for name, ranges in sorted(classes.items()):
        lines = textwrap.wrap(f'{{"{name}", "{spell(ranges)}"}},', 96, break_on_hyphens=False)
        print('"\n " '.join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
