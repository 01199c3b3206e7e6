"""Live mode: the gate holds nothing, and work takes real time."""

from services.shared_capacity import SharedCapacity
from services.shop.watch import DatabaseWatch
from services.warehouse.clock import GatedWarehouse

#: For a held route of the billing API or the mail API.
CALL_SECONDS = 2


class LiveMode:
    def __init__(self, databases: DatabaseWatch, warehouse: GatedWarehouse) -> None:
        self.on = False
        self.inventory, self.other_apis = SharedCapacity(), SharedCapacity()
        self._databases, self._warehouse = databases, warehouse

    @property
    def busy(self) -> bool:
        return self.inventory.busy or self.other_apis.busy or (self.on and self._warehouse.busy)

    def switch(self, on: bool) -> None:
        self.on = self._databases.live = self._warehouse.live = on

    def catch_up(self) -> None:
        for each in (self.inventory, self.other_apis, self._warehouse):
            each.catch_up()

    def cancel(self) -> None:
        self.inventory.cancel()
        self.other_apis.cancel()
