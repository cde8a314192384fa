"""What libtorch does, as data. The tests hold it to the headers of the installed release."""

from enum import Enum, auto


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _by_rank(text: str) -> frozenset[str]:
    return frozenset(f"{name}{rank}d" for name in text.split() for rank in (1, 2, 3))


class State(Enum):
    """What goes wrong for a layer that its owner does not know of. The later, the worse."""

    NONE = auto()
    MODE = auto()  # `eval()` does not reach it
    TENSORS = auto()  # nor does `to()`


LAYERS_WITH_TENSORS = _by_rank("BatchNorm Conv ConvTranspose") | _words(
    """Bilinear Embedding EmbeddingBag GRU GRUCell GroupNorm LSTM LSTMCell LayerNorm Linear
    MultiheadAttention PReLU RNN RNNCell Transformer TransformerDecoder TransformerDecoderLayer
    TransformerEncoder TransformerEncoderLayer"""
)
LAYERS_WITH_A_MODE = _words("AlphaDropout Dropout Dropout2d Dropout3d FeatureAlphaDropout RReLU")
# With all of these options off they have no tensors. Only instance norms start out so.
TENSOR_SWITCHES = {
    **dict.fromkeys(_by_rank("BatchNorm InstanceNorm"), ("affine", "track_running_stats")),
    "GroupNorm": ("affine",),
    "LayerNorm": ("elementwise_affine",),
}
LAYERS_GIVING_SEVERAL = _words("GRU LSTM LSTMCell MultiheadAttention RNN")
# They compute the same in both modes.
MODELESS_LAYERS = _by_rank("Conv ConvTranspose") | _words(
    "Bilinear Embedding EmbeddingBag GRUCell GroupNorm LSTMCell LayerNorm Linear PReLU RNNCell"
)
WEIGHTS = {
    **dict.fromkeys(_by_rank("Conv ConvTranspose") | _words("Embedding Linear"), "weight"),
    **dict.fromkeys(_words("GRUCell LSTMCell RNNCell"), "weight_ih"),
    **dict.fromkeys(_words("GRU LSTM RNN"), "all_weights()[0]"),
}
"""A tensor that a layer always has."""

CONTAINER_LAYERS = _words("AnyModule ModuleDict ModuleList Sequential")
PLAIN_LAYERS = _by_rank(
    """AdaptiveAvgPool AdaptiveMaxPool AvgPool ConstantPad MaxPool MaxUnpool ReflectionPad
    ReplicationPad ZeroPad"""
) | _words(
    """BCELoss BCEWithLogitsLoss CELU CosineSimilarity CrossEntropyLoss ELU Flatten Fold Functional
    GELU GLU Hardtanh Identity KLDivLoss L1Loss LeakyReLU LocalResponseNorm LogSigmoid LogSoftmax
    MSELoss Mish NLLLoss PixelShuffle ReLU ReLU6 SELU SiLU Sigmoid SmoothL1Loss Softmax Softmax2d
    Softplus Softsign Tanh Unflatten Unfold Upsample"""
)
LAYERS = LAYERS_WITH_TENSORS.union(
    LAYERS_WITH_A_MODE, TENSOR_SWITCHES, CONTAINER_LAYERS, PLAIN_LAYERS
)
MODULE_BASES = _words("Cloneable Module")

REGISTRATIONS = _words("register_buffer register_module register_parameter replace_module")
MOVES = _words("cpu cuda to toBackend type_as")
FILLERS = _words("emplace emplace_back extend insert push_back update")
ELEMENT_GETTERS = _words("at back front")
SAME_OBJECT_METHODS = _words("as get ptr shared_from_this value") | ELEMENT_GETTERS
SAME_OBJECT_FUNCTIONS = _words("dynamic_pointer_cast move ref static_pointer_cast")
# What any module, holder or container answers without showing what is registered in it.
BLIND_METHODS = FILLERS | _words("clear empty forward is_empty is_training name reserve size")

MODULE_METHODS = _words(
    """apply buffers children clone eval load modules named_buffers named_children named_modules
    named_parameters parameters pretty_print save shared_from_this to train zero_grad"""
)

FACTORY_ARGUMENTS = {
    **dict.fromkeys(_words("empty ones rand randn randperm tensor zeros"), (1, 1)),
    **dict.fromkeys(_words("bartlett_window blackman_window hamming_window hann_window"), (1, 1)),
    "arange": (1, 3),
    "eye": (1, 2),
    "from_blob": (2, 2),
    "full": (2, 2),
    "linspace": (3, 3),
    "logspace": (4, 4),
    "randint": (2, 3),
    "range": (2, 3),
}
"""The least and the most arguments that come before the options."""

LONG_BY_DEFAULT = _words("randint randperm")  # options that name only a device make them floats
FACTORIES_WITH_A_SHAPE = _words("empty from_blob full ones rand randint randn zeros")
OPTION_SETTERS = _words("device dtype layout memory_format pinned_memory requires_grad")
CPU_NAMES = _words("CPU kCPU")
GPU_NAMES = _words("CUDA MPS XPU kCUDA kMPS kXPU")
DTYPE_NAMES = _words(
    """kBFloat16 kBool kByte kChar kComplexDouble kComplexFloat kDouble kF16 kF32 kF64 kFloat
    kFloat16 kFloat32 kFloat64 kHalf kI16 kI32 kI64 kI8 kInt kInt16 kInt32 kInt64 kInt8 kLong kShort
    kU8 kUInt8"""
)

# Each of these is a function, a method or both, and may have an in-place form with `_`.
COMBINING = _words(
    """add addcdiv addcmul addmm allclose atan2 baddbmm batch_norm binary_cross_entropy
    binary_cross_entropy_with_logits bmm cat cdist concat conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d cosine_similarity cross_entropy cross_entropy_loss div dot
    einsum embedding eq gather ge grid_sample gt hstack index_add index_copy index_select kl_div
    l1_loss layer_norm le lerp linear logical_and logical_or lt masked_fill masked_select matmul
    max maximum min minimum mm mse_loss mul mv ne nll_loss outer pow
    scaled_dot_product_attention scatter scatter_add smooth_l1_loss stack sub vstack where"""
)
"""Their tensor operands must share a device."""

KEEPING_RANK = _words(
    """abs bernoulli ceil clamp clamp_max clamp_min clone contiguous cos cumprod cumsum detach
    dropout empty_like erf exp expand_as fill fill_diagonal flatten flip floor full_like gelu
    leaky_relu log log1p log_softmax logical_not narrow neg normal ones_like permute rand_like
    randn_like reciprocal relu repeat_interleave requires_grad reshape_as roll round rsqrt
    set_requires_grad sigmoid sign sin slice softmax softplus sqrt square t tanh toType transpose
    tril triu uniform view_as zero zeros_like"""
)
RESHAPING = _words("expand repeat reshape tile view")
REDUCING = _words("all any argmax argmin max mean min norm prod select squeeze std sum var")
GIVING_SCALARS = frozenset(
    name for name in COMBINING if "loss" in name or "entropy" in name
) | _words("allclose dot einsum kl_div")
DROPPING_A_DIMENSION = _words("cosine_similarity linear matmul mv unbind")
GIVING_SEVERAL = _words(
    """chunk cummax cummin kthvalue meshgrid mode qr slogdet sort split split_with_sizes svd
    tensor_split topk unbind"""
)
GIVING_SEVERAL_ALONG_A_DIMENSION = _words("max median min")
OTHER_FUNCTIONS = _words(
    """adaptive_avg_pool2d avg_pool2d chunk diag interpolate max_pool1d max_pool2d one_hot pad
    split unbind unsqueeze"""
)
FOLLOWING = COMBINING | KEEPING_RANK | RESHAPING | REDUCING | OTHER_FUNCTIONS
"""The result is where the operands are."""

VIEWS = _words(
    """contiguous data detach expand flatten index narrow permute reshape select slice squeeze t to
    transpose unsqueeze view"""
)
"""The result may share the operand's memory."""

TAKING_ONLY_A_SHAPE = _words("expand_as reshape_as view_as")
NEEDING_CPU = _words("accessor const_data_ptr data_ptr mutable_data_ptr pin_memory")
GIVING_NUMBERS = _words("defined dim is_cpu is_cuda item ndimension numel size stride")
GIVING_NO_TENSOR = GIVING_NUMBERS | _words("backward dtype print scalar_type sizes strides")
