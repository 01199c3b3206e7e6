"""Deferrable operators that wait for a file on the supplier's server."""

import asyncio
import time
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import BaseOperator
from airflow.triggers.base import BaseTrigger, TriggerEvent


class FileTrigger(BaseTrigger):
    def __init__(self, file):
        super().__init__()
        self.file = file

    def serialize(self):
        return f"file_waits.{type(self).__name__}", {"file": self.file}

    def exists(self):
        hook = HttpHook("GET", "supplier")
        return hook.run(f"/files/{self.file}", extra_options={"check_response": False}).ok

    async def run(self):
        while not await asyncio.to_thread(self.exists):
            await asyncio.sleep(2)
        yield TriggerEvent({"file": self.file})


class TimedFileTrigger(FileTrigger):
    """Also reports how long the wait took."""

    async def run(self):
        began = time.monotonic()
        while not await asyncio.to_thread(self.exists):
            await asyncio.sleep(1)
        yield TriggerEvent({"file": self.file, "seconds": time.monotonic() - began})


class WaitForFile(BaseOperator):
    template_fields = ("file",)

    def __init__(self, *, file, timed=False, **options):
        super().__init__(**options)
        self.file, self.timed = file, timed

    def execute(self, context):
        trigger = (TimedFileTrigger if self.timed else FileTrigger)(self.file)
        self.defer(trigger=trigger, method_name="arrived", timeout=timedelta(hours=6))

    def arrived(self, context, event):
        self.log.info("The file has arrived: %s", event)
