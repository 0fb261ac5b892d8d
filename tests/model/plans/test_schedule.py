import random

import pytest

from benchgate.model.plans.schedule import Frontier, tails_of


def graph(chance):
    return {
        str(n): [str(k) for k in chance.sample(range(n), min(n, chance.randrange(4)))]
        for n in range(30)
    }


@pytest.mark.parametrize("seed", range(20))
def test_the_frontier_is_always_the_unfinished_steps_whose_predecessors_have_finished(seed):
    chance = random.Random(seed)
    after = graph(chance)
    frontier, finished = Frontier(after), set()
    while frontier.steps:
        before, step_id = set(frontier.steps), chance.choice(list(frontier.steps))
        freed = frontier.finish(step_id)
        finished.add(step_id)
        expected = {i for i in after.keys() - finished if finished.issuperset(after[i])}
        assert (set(frontier.steps), set(freed)) == (expected, expected - before)
        assert frontier.finish(step_id) == []
    assert finished == after.keys()


@pytest.mark.parametrize("seed", range(20))
def test_a_tail_is_the_longest_way_to_the_end(seed):
    chance = random.Random(seed)
    after = graph(chance)
    durations_s = {step_id: chance.randrange(100) for step_id in after}

    def longest(step_id):
        followers = (each for each in after if step_id in after[each])
        return durations_s[step_id] + max(map(longest, followers), default=0)

    assert tails_of(after, durations_s) == {step_id: longest(step_id) for step_id in after}
