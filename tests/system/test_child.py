from vecadd.system.child import run_python


def test_a_child_that_hangs_is_ended():
    assert run_python(["-c", "import time; time.sleep(600)"], seconds=0.5) == (None, "")


def test_a_childs_status_and_words_come_back():
    assert run_python(["-c", "raise SystemExit('no')"], seconds=60) == (1, "no\n")
