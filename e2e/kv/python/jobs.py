"""Runs Celery jobs with REDIS_URL as the broker and the result store. Fails at the first surprise."""

import os

from celery import Celery, chord
from celery.contrib.testing.worker import start_worker

WAIT = 30

app = Celery("jobs", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])


@app.task
def add(a, b):
    return a + b


@app.task
def total(numbers):
    return sum(numbers)


@app.task(bind=True)
def flaky(task):
    if task.request.retries == 0:
        raise task.retry(countdown=0)
    return task.request.retries


with start_worker(app, perform_ping_check=False, shutdown_timeout=WAIT):
    assert add.delay(2, 3).get(WAIT) == 5
    assert flaky.delay().get(WAIT) == 1
    assert chord(add.s(i, i) for i in range(10))(total.s()).get(WAIT) == 90
    # Workers hear broadcasts through PSUBSCRIBE.
    assert len(app.control.ping(timeout=WAIT, limit=1)) == 1
