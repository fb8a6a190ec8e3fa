"""What ONNX's operators are, declared once. What a TensorRT release makes of them is in `targets/`.

Input positions are those of an operator's newest form, in which nodes are held in memory.
"""


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


# Each element of the output depends on the elements at the same place in the inputs.

CASTS = _ops("Cast CastLike")
ROUNDING = _ops("Ceil Floor Round")
UNARY = _ops("""
    Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast CastLike Ceil Celu Clip Cos Cosh Elu Erf Exp Floor Gelu
    HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid
    Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu
""")
COMPARISONS = _ops("Equal Greater GreaterOrEqual Less LessOrEqual")
LOGIC = _ops("And Not Or Xor")
VARIADIC = _ops("Max Mean Min Sum")
BOUNDING = _ops("Clip Max Min")
BROADCASTING = (
    COMPARISONS | VARIADIC | _ops("Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Mod Mul Or Pow Sub Where Xor")
)

# Every element of the output is an element of the first input. The other inputs only say which, and where it goes.

RESHAPING = _ops("Flatten Reshape Squeeze Unsqueeze")  # every element once, in the same order
REARRANGING = RESHAPING | _ops("DepthToSpace Identity ReverseSequence SpaceToDepth Transpose")  # every element once
REPEATING = _ops("Expand Tile")  # every element, any number of times
GATHERING = _ops("Gather GatherElements GatherND")
PICKING = GATHERING | _ops("Compress Slice Split")  # some of the elements
MOVING = REARRANGING | REPEATING | PICKING  # none of these looks at the elements that it moves
RANKING = _ops("GlobalMaxPool MaxPool ReduceMax ReduceMin TopK")  # these choose elements by comparing them

# Other families.

SCATTERING = _ops("Scatter ScatterElements ScatterND")
REDUCTIONS = _ops("""
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
""")
ARG_REDUCTIONS = _ops("ArgMax ArgMin")
SOFTMAXES = _ops("Hardmax LogSoftmax Softmax")
SEQUENCES = _ops("""
    ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength
    SequenceMap SplitToSequence
""")  # they make or read a list of tensors
MEASURING = _ops("Shape Size")  # they read their input's dimensions, and none of its values
NMS_PLUGINS = _ops("BatchedNMSDynamic_TRT BatchedNMS_TRT EfficientNMS_TRT")  # TensorRT's, in any domain
STEPPING = (ROUNDING | COMPARISONS | ARG_REDUCTIONS | NMS_PLUGINS) | _ops("""
    DynamicQuantizeLSTM DynamicQuantizeLinear DynamicQuantizeMatMul Hardmax Mod NonMaxSuppression NonZero
    QuantizeLinear Shrink Sign ThresholdedRelu TopK Unique
""")  # the least change in a float input can change the result by a whole step
SIZED_BY_DATA = _ops("Compress NonMaxSuppression NonZero Unique")
BITWISE = _ops("BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor")
INTEGER_PRODUCTS = _ops("ConvInteger MatMulInteger QGemm QLinearConv QLinearMatMul")
Q_OPERATORS = _ops("""
    QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearConv QLinearGlobalAveragePool QLinearLeakyRelu
    QLinearMatMul QLinearMul QLinearSigmoid QLinearSoftmax QLinearWhere
""")  # they round a real result to quantized values. Most are onnxruntime's
# They make or read quantized values.
QUANTIZED = INTEGER_PRODUCTS | _ops("DequantizeLinear DynamicQuantizeLinear QuantizeLinear")
RANDOM = _ops("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
TRAINED = _ops("""
    BatchNormalization Conv ConvTranspose Einsum GRU Gemm GroupNormalization InstanceNormalization LSTM
    LayerNormalization MatMul PRelu RMSNormalization RNN
""")  # the layers whose constant inputs are trained weights

# The recurrent layers, with the activations that one direction has by default.
DEFAULT_ACTIVATIONS = {"GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"], "RNN": ["Tanh"]}

# Whole numbers in, whole numbers out, whatever their type.
KEEPING_WHOLE = (MOVING | RANKING | BOUNDING | SCATTERING | CASTS) | _ops("""
    Abs Add Concat CumSum Einsum MatMul Mod Mul Neg PRelu Range ReduceL1 ReduceProd ReduceSum ReduceSumSquare Relu Sub
    Sum Where
""")

# The inputs whose values are sizes, or decide the sizes of the output.
SIZE_INPUTS: dict[str, tuple[int, ...]] = {
    "AffineGrid": (1,),
    "CenterCropPad": (1,),
    "Col2Im": (1, 2),
    "ConstantOfShape": (0,),
    "DFT": (1,),
    "Expand": (1,),
    "Loop": (0,),  # the trip count is the length of the scan outputs
    "MaxUnpool": (2,),
    "OneHot": (1,),
    "Pad": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (2, 3),
    "STFT": (1, 3),
    "Slice": (1, 2, 4),
    "Split": (1,),
    "Tile": (1,),
    "TopK": (1,),
    "Upsample": (1,),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow"), (0,)),
}

# The one among those whose values are the output's whole shape.
SHAPE_INPUT = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Resize": 3}

# Input 1 of these holds positions in input 0, and a position outside it is an error.
INDEXING = GATHERING | SCATTERING
INDEXING_ONE_AXIS = _ops("Gather GatherElements Scatter ScatterElements")  # the one that `axis` names
