from contextlib import contextmanager

import torch


@contextmanager
def torch_threads(count):
    """The number is the whole process's, so later tests must get the old one back."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
