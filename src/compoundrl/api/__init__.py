"""What `import compoundrl` offers."""
