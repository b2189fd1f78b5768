"""The types of conftest.py's fixtures."""

from collections.abc import Callable

import pytest

from odd_node import OddNode
from service import Service

Connect = Callable[..., Service]
Log = pytest.LogCaptureFixture
Odd = Callable[..., OddNode]
Token = Callable[..., str]
