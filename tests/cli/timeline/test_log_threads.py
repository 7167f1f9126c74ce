"""The order of events across threads. These also run under ThreadSanitizer."""
import unittest

from support import InFolder


class Threads(InFolder):
    def test_counts_are_exact_when_threads_free_each_others_objects(self):
        self.assert_exact("mutex", 100000)

    def test_counts_are_exact_when_threads_come_and_go(self):
        self.assert_exact("short-threads", 50)

    def test_counts_are_exact_when_threads_allocate_at_the_same_time(self):
        self.assert_exact("barrier", 200)

    def test_no_hand_over_between_threads_is_put_out_of_order(self):
        self.assertEqual(self.assert_exact("relay", 20000)["peak"]["objects"], 1)


if __name__ == "__main__":
    unittest.main()
