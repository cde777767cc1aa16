"""How the learning rate changes over a training, for either kind of model."""

import math

_WARM_UP_SHARE = 0.1


def lr_scale(number: int, steps: int) -> float:
    """Rises in a line to 1, then falls in a line. It is never zero, so that every step counts."""
    warm_up = math.ceil(_WARM_UP_SHARE * steps)
    return min(number / warm_up, (steps + 1 - number) / (steps + 1 - warm_up))
