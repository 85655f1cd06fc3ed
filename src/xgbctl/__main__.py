from xgbctl.cli.main import main

raise SystemExit(main())
