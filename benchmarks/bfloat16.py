"""Large matrix products in bfloat16, on a processor: what TF32 is to a GPU.

Where the processor has AVX-512 BF16, an inverter then trains and writes about twice as fast. Weights, sums
and everything but the products' operands and results stay in float32.
"""

import warnings
from contextlib import contextmanager

import torch

_FEWEST_PRODUCTS = 2**24  # below this, converting costs what it saves


def _product(left, right):
    kind = left.dtype
    if kind == torch.float32 and left.numel() * right.shape[1] >= _FEWEST_PRODUCTS:
        left, right = left.bfloat16(), right.bfloat16()
    return torch.mm(left, right, out=left.new_empty(0)).to(kind)  # with `out`, this is torch's own kernel


def _sum_and_product(start, left, right, *, beta=1, alpha=1):
    product = _product(left, right)
    return (product if alpha == 1 else product.mul_(alpha)).add_(start, alpha=beta)


@contextmanager
def bfloat16_products():
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # torch warns that a kernel is replaced
        library.impl("mm", _product, "CPU")
        library.impl("addmm", _sum_and_product, "CPU")
    try:
        yield
    finally:
        library._destroy()
