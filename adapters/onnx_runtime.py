"""ONNX Runtime's four levels: tenon check MODEL --engine 'python adapters/onnx_runtime.py'"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from protocol import Run, require, serve

onnxruntime = require("onnxruntime")

# Its rewrite rules, then its graph transformers. It has no call that lists them, and ignores a
# name that it does not know, so those of several releases are here.
OPTIMIZERS = """
    EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination
    CastElimination CastChainElimination PreShapeNodeElimination NoopElimination DivMulFusion
    FuseReluClip GemmSumFusion GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion
    ConvBNFusion Pad_Fusion MatMul_BatchNormalization_Fusion LabelEncoderFusion ClipQuantRewrite
    ReluQuantRewrite

    DoubleQDQPairsRemover ConstantSharing CommonSubexpressionElimination ConstantFolding
    MatMulAddFusion ReshapeFusion SliceConcatToSpaceToDepthFusion GeluFusion GeluFusionL1
    LayerNormFusion LayerNormFusionL1 QDQPropagationTransformer WeightBiasQuantization WhereDummyDq
    TransposeOptimizer TransposeOptimizer_CPUExecutionProvider QDQS8ToU8Transformer
    QDQSelectorActionTransformer GemmActivationFusion MatMulIntegerToFloatFusion
    DynamicQuantizeMatMulFusion ConvActivationFusion GeluFusionL2 LayerNormFusionL2
    SimplifiedLayerNormFusion AttentionFusion EmbedLayerNormFusion GatherSliceToSplitFusion
    GatherToSliceFusion MatmulTransposeFusion BiasGeluFusion GroupQueryAttentionFusion
    SkipLayerNormFusion BiasSkipLayerNormFusion FastGeluFusion QuickGeluFusion SwiGluFusion
    BiasSoftmaxFusion BiasDropoutFusion MatMulScaleFusion MatMulActivationFusion MatMulNBitsFusion
    GroupQueryAttentionPreNormFusion QDQFinalCleanupTransformer NchwcTransformer NhwcTransformer
    ConvAddActivationFusion FuseFp16InitializerToFp32NodeTransformer
"""


def load(level: str, model: str, skipped: Sequence[str] = ()) -> Run:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], disabled_optimizers=skipped
    )
    return partial(session.run, None)


if __name__ == "__main__":
    serve(
        {
            "disabled": partial(load, "ORT_DISABLE_ALL"),
            "basic": partial(load, "ORT_ENABLE_BASIC"),
            "extended": partial(load, "ORT_ENABLE_EXTENDED"),
            "all": partial(load, "ORT_ENABLE_ALL"),
        },
        steps=OPTIMIZERS.split(),
    )
