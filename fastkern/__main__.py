import sys

from fastkern._cli.main import main

sys.exit(main())
