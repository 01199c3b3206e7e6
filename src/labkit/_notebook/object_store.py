"""`lab.object_store`: a folder inside the stack, which takes the place of a bucket."""

import pandas as pd

from labkit._arguments import checked
from labkit._control import commands, stack_files
from labkit._control.context import Context

FOLDER = f"{stack_files.LAB_DATA}/objects"
_LIST = f"mkdir -p {FOLDER} && find {FOLDER} -type f -printf '%s %P\\n'"


@checked
class ObjectStore:
    def __init__(self, context: Context) -> None:
        self._context = context

    @property
    def url(self) -> str:
        """For `ObjectStoragePath`, and for `common.io.xcom_objectstorage_path`."""
        with self._context.working(only_reads=True) as clients:
            # A bucket exists before anything is written to it, so the folder must too.
            commands.run(clients.stack, stack_files.HOST, ["mkdir", "-p", FOLDER])
            return f"file://{stack_files.absolute(clients.stack, FOLDER)}"

    def objects(self) -> pd.DataFrame:
        """The `path` and the `bytes` of each object."""
        with self._context.working(only_reads=True) as clients:
            listing = commands.run(clients.stack, stack_files.HOST, ["sh", "-c", _LIST])
        lines = (line.partition(" ") for line in listing.splitlines())
        rows = sorted((path, int(size)) for size, _, path in lines)
        return pd.DataFrame(rows, columns=["path", "bytes"])
