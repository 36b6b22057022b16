from annotated_logger import AnnotatedLogger

annotate_logs = AnnotatedLogger(config=False).annotate_logs


@annotate_logs(success_info=False)
def double(number):
    return number * 2


def test_it():
    for number in range(25_000):
        assert double(number) == number * 2
