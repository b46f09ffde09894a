import sys

from fastkern.cli import main

sys.exit(main())
