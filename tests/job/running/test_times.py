from hostloom.job.running.times import NodeTimes


def test_a_late_thread_does_not_break_a_reader_of_the_times():
    times = NodeTimes()
    times.add({"first": 1.0})
    assert times["first"] == 1.0
    times.add({"late": 2.0})
    assert dict(times) == {"first": 1.0}
