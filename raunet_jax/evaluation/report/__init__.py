"""The report of a run or an evaluation: one HTML file that opens offline."""

from raunet_jax.evaluation.report.cases import notable_cases
from raunet_jax.evaluation.report.examples import Example
from raunet_jax.evaluation.report.page import write_report

__all__ = ["Example", "notable_cases", "write_report"]
