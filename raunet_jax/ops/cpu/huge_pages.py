"""Huge pages, which glibc can be asked for only when a process starts.

On a CPU, XLA maps a program's buffers afresh at each call, and in small pages that can take a third
of its time. Having glibc keep freed memory is as fast, but it then holds several copies of them.
"""

import os
import re
import sys

HUGE_PAGES = "glibc.malloc.hugetlb=1"


def restart_with_huge_pages() -> None:
    """Begins the process again, if it is one of our commands and has made no choice of its own."""
    words, tunables = sys.orig_argv[1:], os.environ.get("GLIBC_TUNABLES", "")
    launcher = " ".join(words[: len(sys.orig_argv) - len(sys.argv)])
    ours = re.fullmatch(r"(-u )?(-m raunet_jax\S*|[^-].*/raunet)", launcher)
    if ours and sys.platform == "linux" and "hugetlb" not in tunables:
        os.environ["GLIBC_TUNABLES"] = f"{tunables}:{HUGE_PAGES}".lstrip(":")
        os.execv(sys.executable, [sys.executable, *words])
