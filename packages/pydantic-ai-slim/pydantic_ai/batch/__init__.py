"""Run an agent over many items: in bounded memory, within rate limits, and without paying twice after a kill."""

from ._batch import Batch
from ._rate_limit import RateLimit
from ._results import BatchResult, BatchTotals

__all__ = ['Batch', 'BatchResult', 'BatchTotals', 'RateLimit']
