"""What ATen's declarations do not say. The tests hold it to the simulator and to real calls.

A name stands for an operator's function, method and in-place form alike.
"""

from codemods.models.torch.operators import Rank, Role


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Moves, and calls that ask for or replace a tensor's device, which the analysis models itself.
MOVES = names("to cuda cpu type type_as numpy pin_memory get_device is_pinned set set_data")
# Kernels of one backend, quantisation, and parts of other operators.
INTERNAL = (
    r"cudnn|miopen|mkldnn|fbgemm|quantize|fake_quant|qparams|^q_|^native_|^batch_norm_|^sym_"
    r"|_backward|scaled_(grouped_)?mm|grouped_mm|^(lstm|gru|rnn_tanh|rnn_relu)$|^slice_inverse"
    r"|^sparse_\w+_tensor$|^from_file$|^index$|_sparse_$|sparse_resize|^int_repr$|^record_stream$"
)

# Calls that are bound by hand, or written in Python without annotations. In ATen's notation.
CASTS = "bfloat16 bool byte cdouble cfloat char double float half int long short to_sparse_coo"
OPTIONS = "*, Device? device=None"
NORM = "norm(Tensor self, Scalar? p=2, int[1]? dim=None, bool keepdim=False) -> Tensor"
SPLIT = "split(Tensor {}, int[1] split_size_or_sections, int dim=0) -> Tensor[]"
UNIQUE = (
    "unique(Tensor self, bool sorted=True, bool return_inverse=False, bool return_counts=False, "
    "int? dim=None) -> {}"
)
CONSECUTIVE = (
    "unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, "
    "int? dim=None) -> {}"
)
ONE_OR_MORE = ("Tensor", "Tensor[]")
SHARED = (
    NORM,
    *(schema.format(result) for schema in (UNIQUE, CONSECUTIVE) for result in ONE_OR_MORE),
    "nonzero(Tensor self) -> Tensor",
    "nonzero(Tensor self, *, bool as_tuple) -> Tensor[]",
    "numel(Tensor self) -> int",
    "lu(Tensor self, bool pivot=True, bool get_infos=False) -> Tensor[]",
    "stft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, "
    "Tensor? window=None, *, bool return_complex) -> Tensor",
    "istft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, "
    "Tensor? window=None) -> Tensor",
)
SCHEMAS = {
    "torch": (
        *SHARED,
        SPLIT.format("tensor"),
        *(f"{n}(Tensor? data, {OPTIONS}) -> Tensor" for n in ("tensor", "as_tensor")),
        f"asarray(Tensor? obj, {OPTIONS}) -> Tensor",
        *(
            f"atleast_{rank}d(Tensor[] tensors) -> {result}"
            for rank in (1, 2, 3)
            for result in ONE_OR_MORE
        ),
        *(f"{n}(Tensor[] tensors) -> Tensor[]" for n in ("broadcast_tensors", "meshgrid")),
        *(f"{n}(Tensor[] tensors) -> Tensor" for n in ("block_diag", "cartesian_prod")),
        "chain_matmul(Tensor[] matrices) -> Tensor",
        "einsum(str equation, Tensor[] operands) -> Tensor",
        "cdist(Tensor x1, Tensor x2, float p=2.0) -> Tensor",
        "tensordot(Tensor a, Tensor b, int dims=2) -> Tensor",
        "unravel_index(Tensor indices, int[] shape) -> Tensor[]",
        *(f"{n}(Tensor A, int? q=None) -> Tensor[]" for n in ("pca_lowrank", "svd_lowrank")),
        *(f"{n}(Tensor self, Tensor mat2) -> Tensor" for n in ("spmm", "dsmm")),
    ),
    "torch.Tensor": (
        *SHARED,
        SPLIT.format("self"),
        *(f"{name}(Tensor self) -> Tensor" for name in CASTS.split()),
        *(
            f"{name}(Tensor self) -> int"
            for name in ("data_ptr", "dim", "element_size", "ndimension", "nelement")
        ),
        *(f"{n}(Tensor self) -> int[]" for n in ("size", "stride", "tolist")),
        *(f"{n}(Tensor self, int dim) -> int" for n in ("size", "stride")),
        "is_contiguous(Tensor self) -> bool",
        "storage_offset(Tensor self) -> int",
        f"new(Tensor self, {OPTIONS}) -> Tensor",
        f"new_tensor(Tensor self, Tensor? data, {OPTIONS}) -> Tensor",
        "unflatten(Tensor self, int dim, int[] sizes) -> Tensor",
        "resize(Tensor self, int[] size) -> Tensor",
        "resize_as(Tensor self, Tensor tensor) -> Tensor",
        "apply_(Tensor(a!) self, str callable) -> Tensor(a!)",
        "share_memory_(Tensor(a!) self) -> Tensor(a!)",
    ),
    "torch.sparse": ("sum(Tensor self, int[1]? dim=None) -> Tensor",),
    "torch.nn.utils.rnn": (
        "pad_sequence(Tensor[] sequences, bool batch_first=False) -> Tensor",
        "pack_padded_sequence(Tensor self, Tensor? lengths, bool batch_first=False) -> str",
    ),
}
VARIADIC = names("""
    atleast_1d atleast_2d atleast_3d block_diag broadcast_tensors cartesian_prod chain_matmul
    einsum meshgrid
""")
# They take a number or an array where a tensor is declared.
TAKE_NUMBERS = names("""
    add copy div divide floor_divide gaussian_nll_loss mul multilabel_soft_margin_loss multiply sub
    subtract true_divide
""")
# Functions written in Python that draw random numbers.
RANDOM = r"dropout|gumbel_softmax|rrelu|fractional_max_pool|_lowrank|multi_head_attention"
RANDOM_INITIALISERS = r"normal|uniform|orthogonal|sparse"

# Operators that call others and refuse a 0-dim CPU tensor. The rest are taken to accept one.
STRICT = names("""
    batch_norm bilinear block_diag cartesian_prod cdist chain_matmul cholesky_solve column_stack
    concat concatenate conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d
    conv_transpose3d convolution cross cross_entropy dsmm dstack embedding embedding_bag ger
    grid_sample grid_sampler group_norm gru_cell hstack instance_norm istft layer_norm linalg_lstsq
    linalg_matmul linalg_multi_dot linalg_solve linalg_solve_ex lstm_cell lu_solve masked_scatter
    matmul max_unpool1d max_unpool2d max_unpool3d meshgrid mse_loss multi_head_attention_forward
    multi_margin_loss multilabel_margin_loss mv nll_loss orgqr outer put rms_norm
    row_stack scaled_dot_product_attention smooth_l1_loss spmm stack stft
    take_along_dim vstack _sparse_addmm _sparse_mm complex huber_loss polar
""")
# Parameters whose role differs from their operator's. Where one role cannot fit every call, it is
# the permissive one: cosine_embedding_loss reduces 1-D inputs to 0-dim before they meet `target`,
# and attention with separate projections never reads `in_proj_weight`.
ROLES = {
    Role.SAME: names("""
        addcdiv.input addcdiv.tensor1 addcdiv.tensor2 addcmul.input addcmul.tensor1
        binary_cross_entropy.input binary_cross_entropy.target index_fill.input index_fill.index
        lerp.input lerp.end linear.input linear.weight masked_fill.mask fill.input index_put.input
    """),
    Role.SCALAR: names("""
        binary_cross_entropy.weight huber_loss.weight mse_loss.weight
        scaled_dot_product_attention.attn_mask
    """),
    Role.ANY: names("""
        as_strided_scatter.src atleast_1d.tensors atleast_2d.tensors atleast_3d.tensors
        bernoulli.p broadcast_tensors.tensors copy.src ctc_loss.targets ctc_loss.input_lengths
        ctc_loss.target_lengths diagonal_scatter.src expand_as.other fill.value index_fill.value
        index_put.indices index_put.values is_same_size.other is_set_to.tensor narrow.start
        new_tensor.data pad_sequence.sequences randint_like.high reshape_as.other
        resize_as.tensor resize_as.the_template result_type.tensor result_type.other
        select_scatter.src slice_scatter.src tensor_split.tensor_indices_or_sections view_as.other
        cosine_embedding_loss.target l1_loss.weight multi_head_attention_forward.in_proj_weight
    """),
    Role.HOST: names("""
        apply.input histogramdd.input histogramdd.bins histogramdd.weight
        pack_padded_sequence.lengths
    """),
}
# Where the probes make no valid call, or miss the one that decides.
RANKS = {
    Rank.UNKNOWN: names("""
        as_strided as_strided_copy as_tensor asarray cosine_embedding_loss einsum empty_strided
        index_put linalg_multi_dot new new_empty_strided new_tensor resize_as tensor unique
        unique_consecutive
    """),
    Rank.AT_LEAST_ONE: names("""
        affine_grid cartesian_prod combinations conv_transpose3d cross embedding embedding_bag
        grid_sample istft linalg_cross linspace logspace meshgrid stft
    """),
    Rank.DROPS: names("index_add"),
    Rank.KEEPS: names("coalesce fractional_max_pool3d max_pool1d upsample upsample_bilinear"),
}

# Functions and methods of old releases that torch has removed, as lines of the table.
REMOVED = {
    "btrifact": "0,A:same -> tensors at_least_one",
    "btrisolve": "0,b:same 1,LU_data:same 2,LU_pivots:any -> tensor at_least_one",
    "eig": "0,input:same -> tensors at_least_one",
    "gels": "0,input:same 1,A:same -> tensors at_least_one",
    "gesv": "0,input:same 1,A:same -> tensors at_least_one",
    "ifft": "0,input:same -> tensor at_least_one",
    "irfft": "0,input:same -> tensor at_least_one",
    "lstsq": "0,input:same 1,A:same -> tensors at_least_one",
    "matrix_rank": "0,input:same -> tensor unknown",
    "potrf": "0,a:same -> tensor keeps",
    "potri": "0,u:same -> tensor keeps",
    "potrs": "0,b:same 1,u:same -> tensor at_least_one",
    "rfft": "0,input:same -> tensor adds",
    "solve": "0,input:same 1,A:same -> tensors at_least_one",
    "symeig": "0,input:same -> tensors at_least_one",
    "trtrs": "0,b:same 1,A:same -> tensors at_least_one",
}
