"""`python -m workers ROLE...`: run background roles in one process, until SIGTERM."""

from gevent import monkey

monkey.patch_all()

import sys  # noqa: E402

from workers.process import run  # noqa: E402

sys.exit(run(sys.argv[1:]))
