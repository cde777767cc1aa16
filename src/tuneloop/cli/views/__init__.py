"""The API's replies as people read them."""
