"""A client for each service of one running stack."""

from labkit._clients.airflow import Airflow
from labkit._clients.inventory import InventoryApi
from labkit._clients.metadata import Metadata
from labkit._stack.stack import Stack


class Clients:
    def __init__(self, stack: Stack) -> None:
        stack.require_running()
        self.stack = stack
        self.airflow = Airflow(stack)
        self.metadata = Metadata(stack)
        self.inventory = InventoryApi(stack)
