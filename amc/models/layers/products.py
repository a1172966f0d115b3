"""Products of complex signals that do not depend on the carrier's phase."""

from typing import Any

import torch
from torch import Tensor


class ConjugateProduct(torch.autograd.Function):
    """For (a + jb)(c - jd) = r·exp(jθ): √r times cos θ, sin θ, cos 2θ and cos 4θ, joined on the last axis.

    The root grows as the signals do. The last two are constant where the angle moves in half or quarter turns.
    The gradient is written out, in a third of the passes over memory that autograd's takes.
    """

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
        real, imaginary = (a * c).addcmul_(b, d), (b * c).addcmul_(a, d, value=-1)
        inverse = (real * real).addcmul_(imaginary, imaginary).add_(1e-6).rsqrt_()
        root, cos, sin = inverse.rsqrt(), real.mul_(inverse), imaginary.mul_(inverse)
        twice = (cos * cos).mul_(2).sub_(1)
        fourfold = (twice * twice).mul_(2).sub_(1)
        ctx.save_for_backward(a, b, c, d, root, cos, sin, twice, fourfold)
        return torch.cat([cos * root, sin * root, twice * root, fourfold * root], -1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        a, b, c, d, root, cos, sin, twice, fourfold = ctx.saved_tensors
        by_cos, by_sin, by_twice, by_fourfold = gradient.unflatten(-1, (4, -1)).movedim(-2, 0).contiguous()
        outward = (by_cos * cos).addcmul_(by_sin, sin).addcmul_(by_twice, twice).addcmul_(by_fourfold, fourfold)
        by_cos = by_cos.addcmul(by_twice.addcmul(by_fourfold, twice, value=4), cos, value=4)
        # r scales the root, and divides the cosine and the sine.
        outward = outward.mul_(0.5).addcmul_(by_cos, cos, value=-1).addcmul_(by_sin, sin, value=-1)
        real, imaginary = by_cos.addcmul_(outward, cos).div_(root), by_sin.addcmul(outward, sin).div_(root)
        return (
            (real * c).addcmul_(imaginary, d, value=-1),
            (real * d).addcmul_(imaginary, c),
            (real * a).addcmul_(imaginary, b),
            (real * b).addcmul_(imaginary, a, value=-1),
        )
