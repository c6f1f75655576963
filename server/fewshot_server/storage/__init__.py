"""Episodes on disk. Their example images are the truth; embeddings can always be made again."""
