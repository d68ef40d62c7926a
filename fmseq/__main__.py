from fmseq.cli import main

raise SystemExit(main())
