"""Export a model of which no ONNX file is published: python -m tests.models.export NAME FOLDER.

Run it with an interpreter that has the packages of requirements/export.txt. An exporter can be
wrong too, so FOLDER/NAME.onnx appears only after it has matched its source at several shapes.
"""

from __future__ import annotations

import argparse
import importlib
import tempfile
from pathlib import Path

# The modules take seconds to import, so only the one that defines the model is.
MODULES = {
    "vision": ["resnet50", "mobilenetv2", "vit"],
    "text": ["bert", "gpt2", "smollm2"],
    "whisper": ["whisper_encoder", "whisper_decoder", "whisper_small_encoder"],
    "half": ["minilm_float16", "whisper_small_encoder_float16"],
    "variants": [
        "minilm_int8",
        "minilm_uint8",
        "minilm_q4",
        "minilm_fused",
        "minilm_fused_int8",
        "smollm2_q4",
        "smollm2_q4_int8",
    ],
    "graphs": ["gcn", "graphsage", "gat"],
    "tabular": ["random_forest", "logistic_pipeline"],
}


def main() -> None:
    module_of = {name: module for module, names in MODULES.items() for name in names}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=module_of)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()

    module = importlib.import_module(f"tests.models.export.{module_of[arguments.name]}")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as unchecked:
        model = Path(unchecked, f"{arguments.name}.onnx")
        getattr(module, arguments.name)(model)
        # External data first: the model's presence says that all is there.
        for path in [*model.parent.glob("*.data"), model]:
            path.replace(arguments.folder / path.name)


if __name__ == "__main__":
    main()
