"""Training and serving the models that choose and copy their answers."""
