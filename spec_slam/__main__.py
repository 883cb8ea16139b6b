import sys

from spec_slam.cli.main import main

sys.exit(main())
