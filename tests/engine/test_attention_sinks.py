import torch

from tuneloop.engine.decoder import attention_sinks


def gradient_of_nothing(states, answers):
    states = states.clone().requires_grad_()
    attention_sinks.penalize(states, torch.tensor(answers), weight=0.5)
    (0 * states).sum().backward()
    return states.grad


def test_only_an_answer_that_has_run_away_is_pushed_back():
    states = torch.randn(9, 64, generator=torch.Generator().manual_seed(0))
    states[0] *= 100  # The model's own sink.
    assert not gradient_of_nothing(states, [6, 7, 8]).any()

    states[7] *= 20
    plain = states.clone().requires_grad_()
    (0.5 * plain[7].norm().log()).backward()
    torch.testing.assert_close(gradient_of_nothing(states, [6, 7, 8]), plain.grad)
