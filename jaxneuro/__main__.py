from jaxneuro.cli import main

raise SystemExit(main())
