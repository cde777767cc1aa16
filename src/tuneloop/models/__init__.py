"""What the engine is asked and answers: the kinds of model, the catalogue, recipes and rendering."""
