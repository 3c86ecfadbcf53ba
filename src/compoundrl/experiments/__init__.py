"""The experiments of the paper and of the blog."""
