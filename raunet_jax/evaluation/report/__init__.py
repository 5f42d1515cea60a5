"""The report of a run or an evaluation: one HTML file that opens offline."""

from raunet_jax.evaluation.report.examples import Example
from raunet_jax.evaluation.report.page import write_report
from raunet_jax.evaluation.report.ranking import notable_cases

__all__ = ["Example", "notable_cases", "write_report"]
