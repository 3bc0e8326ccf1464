import itertools
import signal
import subprocess
import sys
import threading

import pytest

from aedstream.read_ahead import read_ahead


def test_items_come_in_order_from_another_thread():
    made = list(read_ahead((number, threading.current_thread()) for number in range(100)))
    assert [number for number, _ in made] == list(range(100))
    (thread,) = {thread for _, thread in made}
    assert not thread.is_alive()


def test_an_error_follows_the_items_before_it():
    quotients = read_ahead((6 // divisor for divisor in (3, 2, 0, 1)), n_ahead=10)
    assert [next(quotients), next(quotients)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(quotients)


def test_stopping_early_closes_the_source_and_leaves_no_thread():
    threads = []
    is_ahead = threading.Event()
    is_closed = threading.Event()

    def endless():
        try:
            for number in itertools.count():
                threads.append(threading.current_thread())
                if number == 3:
                    is_ahead.set()
                yield number
        finally:
            is_closed.set()

    source = endless()
    numbers = read_ahead(source, n_ahead=3)
    assert next(numbers) == 0
    assert is_ahead.wait(60)
    numbers.close()
    assert len(threads) == 1 + 3
    assert is_closed.is_set()
    assert not threads[0].is_alive()


def test_ctrl_c_ends_a_program_that_has_not_read_everything():
    program = """
import itertools, signal
from aedstream.read_ahead import read_ahead
signal.signal(signal.SIGINT, signal.default_int_handler)
numbers = read_ahead(itertools.count())
next(numbers)
signal.raise_signal(signal.SIGINT)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert ended.returncode == -signal.SIGINT
