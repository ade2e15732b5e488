"""Usage: subtract.py IN.tir OUT.tir [LIMIT]

A pass outside Tenon's tree. It turns x + (-y) into x - y, which has the same bits:

    tenon check model.onnx --pass 'subtract: python3 subtract.py {in} {out} {limit}'

Tenon prints a node on each line, and gives no two values one name. So a dictionary is all the
analysis that this needs. Tenon's own `dce` drops a negation that nothing reads any more.
"""

import math
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

NEG = re.compile(r" *(%\w+) = neg (%\w+) ")
ADD = re.compile(r"( *)(%\w+) = add (%\w+), (%\w+)( .*)", re.DOTALL)


def subtract(lines: Iterable[str], limit: float) -> Iterator[str]:
    negated: dict[str, str] = {}
    for line in lines:
        if neg := NEG.match(line):
            negated[neg[1]] = neg[2]
        add = ADD.match(line)
        if not add or limit == 0 or negated.keys().isdisjoint(add.group(3, 4)):
            yield line
            continue
        indent, result, x, y, rest = add.groups()
        if y not in negated:
            x, y = y, x
        limit -= 1
        yield f"; rewrite: add-negation {result}\n"
        yield f"{indent}{result} = sub {x}, {negated[y]}{rest}"


if __name__ == "__main__":
    # Names may hold any bytes, and Latin-1 leaves those as they are.
    with (
        Path(sys.argv[1]).open(encoding="latin-1") as given,
        Path(sys.argv[2]).open("w", encoding="latin-1") as written,
    ):
        written.writelines(subtract(given, int(sys.argv[3]) if sys.argv[3:] else math.inf))
