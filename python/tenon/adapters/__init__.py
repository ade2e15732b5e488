"""Other engines for `tenon check`, as in --engine 'python -m tenon.adapters.onnx_runtime'.

Installing copies the scripts of the repository's adapters/ here. They import one another as
scripts do.
"""

import sys

sys.path.extend(__path__)
