"""`python -m benchgate` is the `benchgate` command."""

from benchgate.cli import main

raise SystemExit(main())
