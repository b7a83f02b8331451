"""The threads behind `run_async`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from micrort.host.threads import thread_count
from micrort.ir.dtypes import Array

Callback = Callable[[list[Array], Any, str], object]  # of the outputs, the user's data, and an error or ""


def start(run: Callable[[], list[Array]], callback: Callback, user_data: Any) -> None:
    """Have another thread do a run, and then call back."""
    _pool().submit(_run_and_call_back, run, callback, user_data)


def _run_and_call_back(run: Callable[[], list[Array]], callback: Callback, user_data: Any) -> None:
    try:
        outputs, message = run(), ""
    except Exception as error:
        outputs, message = [], str(error) or type(error).__name__
    try:
        callback(outputs, user_data, message)
    except Exception as error:  # The pool would keep quiet about it.
        sys.excepthook(type(error), error, error.__traceback__)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(None), "micrort")


os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its parent's threads.
