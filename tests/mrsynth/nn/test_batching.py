import pytest

from mrsynth.nn.batching import MOST_THREADS, made_ahead


@pytest.mark.parametrize("count", [0, 1, MOST_THREADS, 3 * MOST_THREADS + 1])
def test_what_is_made_ahead_comes_in_order_and_only_a_few_wait(count):
    begun, received = [], []

    def make(index):
        begun.append(index)
        return index**2

    for square in made_ahead(make, count, (8, 8)):
        assert len(begun) <= len(received) + MOST_THREADS
        received.append(square)
    assert received == [index**2 for index in range(count)]
    assert len(begun) == count


def test_an_error_ahead_reaches_the_caller_in_its_turn():
    made = made_ahead(lambda index: 1 / (index - 1), 9, (8, 8))
    assert next(made) == -1
    with pytest.raises(ZeroDivisionError):
        next(made)
