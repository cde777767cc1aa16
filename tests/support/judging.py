"""Short ways to write cases, answers and tests' rows."""

from tuneloop.evaluation.judges.interface import Case, winner_of
from tuneloop.evaluation.verdict import PairedScores
from tuneloop.prompts.conversation import Answer, Message, Prompt, tool_call


def answer(given):
    return given if isinstance(given, Answer) else Answer(given)


def calls(*named):
    return Answer(tool_calls=[tool_call(name, arguments, f"c{n}") for n, (name, arguments) in enumerate(named)])


def case(*right, question="What is it?"):
    return Case(Prompt([Message(role="user", content=question)]), [answer(one) for one in right])


def score(judge, right, given, question="What is it?"):
    return judge.score([case(right, question=question)], [answer(given)])[0]


def scored(pairs):
    """One conversation for each pair of scores."""
    return [PairedScores(str(n), ours, theirs, winner_of(ours, theirs)) for n, (ours, theirs) in enumerate(pairs)]


def rows(wins=0, losses=0, both_right=0, both_wrong=0, failed=0):
    pairs = [(1.0, 0.0)] * wins + [(0.0, 1.0)] * losses + [(1.0, 1.0)] * both_right + [(0.0, 0.0)] * both_wrong
    return scored(pairs) + [PairedScores(f"failed {n}", 1.0, None, None) for n in range(failed)]
