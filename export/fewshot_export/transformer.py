"""The pre-norm transformer block that a ViT and a CCT share."""

from typing import NamedTuple

from fewshot_export.graph import RUNTIME_DOMAIN, GraphWriter, LayerNorm, Linear, Value

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


class Block(NamedTuple):
    heads: int
    attention_norm: LayerNorm
    qkv: Linear
    projection: Linear
    mlp_norm: LayerNorm
    expand: Linear
    contract: Linear


def write_block(graph: GraphWriter, tokens: Value, block: Block) -> Value:
    """[batch, tokens, width] to the same shape."""
    qkv = graph.linear(graph.layer_norm(tokens, block.attention_norm), block.qkv)
    thirds = graph.op_with_outputs(3, "Split", qkv, axis=2, num_outputs=3)
    attended = graph.op("MultiHeadAttention", *thirds, num_heads=block.heads, domain=RUNTIME_DOMAIN)
    tokens = graph.op("Add", tokens, graph.linear(attended, block.projection))
    hidden = graph.linear(graph.layer_norm(tokens, block.mlp_norm), block.expand)
    return graph.op("Add", tokens, graph.linear(graph.op("Gelu", hidden), block.contract))
