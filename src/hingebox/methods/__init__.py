"""Detection methods: each is a feature map, a loss and a search."""
