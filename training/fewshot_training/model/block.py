"""The quadruple block: self-attention in two domains, and cross-attention both ways."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewshot_training.model.architecture import Architecture


class QuadrupleBlock(nn.Module):
    """Without `crossed`, an ordinary pre-norm block.

    With it, the batch holds four equal streams that share every weight: B, T, T→B and B→T.
    Queries, keys and values come from the first two; the others only accumulate.
    """

    def __init__(self, shape: Architecture, drop_rate: float, epsilon: float, gains: bool) -> None:
        super().__init__()
        width = shape.width
        self.heads = shape.heads
        self.attention_dropout = shape.attention_dropout
        self.drop_rate = drop_rate
        self.attention_norm = nn.LayerNorm(width, epsilon)
        self.qkv = nn.Linear(width, 3 * width)
        self.projection = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width, epsilon)
        self.expand = nn.Linear(width, shape.mlp_ratio * width)
        self.contract = nn.Linear(shape.mlp_ratio * width, width)
        self.attention_gain = nn.Parameter(torch.ones(width)) if gains else None  # LayerScale
        self.mlp_gain = nn.Parameter(torch.ones(width)) if gains else None

    def forward(self, streams: Tensor, crossed: bool = False) -> Tensor:
        attended = self.projection(self._attend(streams, crossed))
        streams = streams + self._branch(attended, self.attention_gain)
        hidden = functional.gelu(self.expand(self.mlp_norm(streams)))
        return streams + self._branch(self.contract(hidden), self.mlp_gain)

    def _attend(self, streams: Tensor, crossed: bool) -> Tensor:
        own = streams[: len(streams) // 2] if crossed else streams
        qkv: Tensor = self.qkv(self.attention_norm(own)).unflatten(-1, (3, self.heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)  # [images, heads, tokens, head width]
        if crossed:  # the other domain's queries join as extra rows, so no key or value is copied
            query = torch.cat([query, query.roll(len(own) // 2, dims=0)], dim=2)
        dropout = self.attention_dropout if self.training else 0.0
        attended = functional.scaled_dot_product_attention(query, key, value, dropout_p=dropout)
        if crossed:
            attended = torch.cat(attended.chunk(2, dim=2))
        return attended.transpose(1, 2).flatten(2)

    def _branch(self, update: Tensor, gain: Tensor | None) -> Tensor:
        if gain is not None:
            update = update * gain
        if self.training and self.drop_rate:
            update = update * functional.dropout(update.new_ones(len(update), 1, 1), self.drop_rate)
        return update
