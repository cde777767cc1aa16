"""Training and serving the models that write their answers."""
