"""Commands to suggest, as the user would have to type them."""

import os
import shlex
import shutil
import sys


def command_line(*arguments: str) -> str:
    is_off_the_path = not shutil.which("freshdex") and os.path.basename(sys.argv[0]) == "freshdex"
    return shlex.join([sys.argv[0] if is_off_the_path else "freshdex", *arguments])
