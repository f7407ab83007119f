"""Writes a package's source release to standard output. Usage: NAME VERSION

`pip download` would run its build, which needs CUDA.
"""

import os
import re
import shutil
import sys
from urllib.parse import urljoin
from urllib.request import urlopen


def main():
    name, version = sys.argv[1:]
    index = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/")
    with urlopen(f"{index}/{name}/", timeout=300) as page:
        link = re.search(rf'href="([^"#]*{name}-{re.escape(version)}\.tar\.gz)', page.read().decode())
        address = urljoin(page.url, link[1])
    with urlopen(address, timeout=300) as archive:
        shutil.copyfileobj(archive, sys.stdout.buffer)


if __name__ == "__main__":
    main()
