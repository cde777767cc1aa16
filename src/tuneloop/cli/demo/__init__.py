"""`tuneloop demo`. The tickets beside it are made up: a model wrote and labelled them."""
